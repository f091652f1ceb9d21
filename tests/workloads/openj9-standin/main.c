// A stand-in for an OpenJ9 that has no j9ddr.dat, for machines without a real one. It is no JVM.
// It spends 60% of its time in a compiled BurnCPU.main, 20% in BurnCPU.mix and 20% in its
// interpreter.
//
//   java [-XX:+PerfTool] SECONDS
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    BLOCK_SIZE = 128,
    TURNS_PER_PERCENT = 20000,
    STACK_WORDS = 8192
};

void c_cInterpreter(uint64_t turns, void *thread);

struct utf8 {
    uint16_t length;
    char bytes[30];
};

// The start of J9JITExceptionTable.
struct metadata {
    const struct utf8 *class_name, *method_name, *signature;
    void *constant_pool, *ram_method;
    uint8_t *start, *warm_end, *cold_start, *end;
    uint64_t frame_size;
};

struct block {
    uint32_t size;
    char mark[4];
    struct metadata *metadata;
    uint8_t code[BLOCK_SIZE - 16];
};

// The start of J9RAS.
struct ras {
    char mark[16];
    uint64_t version, blob, main_thread_offset, unused[6];
    void *vm;
};

// 1: imul rax, rax; dec rdi; jnz 1b; ret
static const uint8_t SPIN[] = {0x48, 0x0f, 0xaf, 0xc0, 0x48, 0xff, 0xcf, 0x75, 0xf7, 0xc3};

// A J9VMThread starts with two pointers, which a frame-pointer walk takes for a frame.
static void *vm[8];
static void *thread[64] = {vm, vm};

static void *map_page(int access, int flags) {
    void *page = mmap(NULL, PAGE, access, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    if (page == MAP_FAILED) {
        perror("mmap");
        exit(1);
    }
    return page;
}

static void compile(struct block *block, struct metadata *metadata, int map) {
    *block = (struct block){BLOCK_SIZE, {'J', 'I', 'T', 'W'}, metadata, {0}};
    memcpy(block->code, SPIN, sizeof SPIN);
    metadata->constant_pool = metadata->ram_method = metadata;
    metadata->start = block->code;
    metadata->warm_end = metadata->end = block->code + sizeof block->code;
    if (map >= 0)
        dprintf(map, "%016lX %zX %s.%s%s_hot\n", (uintptr_t)block->code, sizeof block->code,
                metadata->class_name->bytes, metadata->method_name->bytes,
                metadata->signature->bytes);
}

// Compiled Java runs on a stack of its own, with the thread in rbp.
static void run(const struct block *block, uint64_t turns) {
    static uint64_t java_stack[STACK_WORDS];
    __asm__ volatile("mov %%rsp, %%r12\n mov %%rbp, %%r13\n"
                     "mov %%rdx, %%rsp\n mov %%rcx, %%rbp\n"
                     "call *%%rsi\n"
                     "mov %%r12, %%rsp\n mov %%r13, %%rbp"
                     : "+D"(turns)
                     : "S"(block->code), "d"(java_stack + STACK_WORDS), "c"(thread)
                     : "rax", "r12", "r13", "memory");
}

int main(int count, char **arguments) {
    static const struct utf8 NAMES[] = {
        {7, "BurnCPU"}, {4, "main"}, {22, "([Ljava/lang/String;)V"}, {3, "mix"}, {4, "(J)J"}};
    static struct metadata methods[] = {
        {.class_name = &NAMES[0], .method_name = &NAMES[1], .signature = &NAMES[2]},
        {.class_name = &NAMES[0], .method_name = &NAMES[3], .signature = &NAMES[4]}};

    vm[0] = thread;
    struct ras *ras = map_page(PROT_READ | PROT_WRITE, MAP_32BIT);
    *ras = (struct ras){.mark = "J9VMRAS\0\x55\xaa\x55\xaa\x55\xaa\x55\xaa", .vm = vm};

    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    int map = -1;
    if (count > 2 && strcmp(arguments[1], "-XX:+PerfTool") == 0)
        map = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0640);
    struct block *blocks = map_page(PROT_READ | PROT_WRITE | PROT_EXEC, 0);
    compile(&blocks[0], &methods[0], map);
    compile(&blocks[1], &methods[1], map);
    dprintf(STDOUT_FILENO, "ready\n");

    while ((double)clock() / CLOCKS_PER_SEC < strtod(arguments[count - 1], NULL)) {
        // Rounds differ in length, so that they cannot keep step with a sampler.
        uint64_t turns = TURNS_PER_PERCENT * (uint64_t)(8 + random() % 8);
        run(&blocks[0], 60 * turns);
        run(&blocks[1], 20 * turns);
        c_cInterpreter(20 * turns, thread);
    }
    return 0;
}
