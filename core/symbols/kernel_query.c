#include "symbols/kernel_query.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#include "base/memory.h"
#include "elf/demangle.h"
#include "symbols/lines.h"

// The one element of the map that the program reads and writes.
struct exchange {
    uint64_t address;
    char answer[640]; // "NAME+0xOFFSET/0xSIZE", and for a module " [MODULE]"
};

struct kernel_query {
    int exchange_map, format_map, program;
    struct exchange exchange;
};

static const char FORMAT[8] = "%pS";

// The kernel refuses a command unless all of `attr` that it does not use is zero.
static int bpf(enum bpf_cmd command, union bpf_attr *attr) {
    return (int)syscall(SYS_bpf, command, attr, sizeof *attr);
}

static bool transfer(enum bpf_cmd command, int map, const void *value) {
    static const uint32_t key = 0;
    union bpf_attr attr;
    memset(&attr, 0, sizeof attr);
    attr.map_fd = (uint32_t)map;
    attr.key = value ? (uintptr_t)&key : 0;
    attr.value = (uintptr_t)value;
    return bpf(command, &attr) == 0;
}

static int make_map(uint32_t value_size, uint32_t flags) {
    union bpf_attr attr;
    memset(&attr, 0, sizeof attr);
    attr.map_type = BPF_MAP_TYPE_ARRAY;
    attr.key_size = sizeof(uint32_t);
    attr.value_size = value_size;
    attr.max_entries = 1;
    attr.map_flags = flags;
    return bpf(BPF_MAP_CREATE, &attr);
}

#define SET(target, number)                                                                        \
    { .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = (target), .imm = (number) }
#define POINT(target, map, offset)                                                                 \
    {.code = BPF_LD | BPF_DW, .dst_reg = (target), .src_reg = BPF_PSEUDO_MAP_VALUE, .imm = (map)}, \
    {                                                                                              \
        .imm = (offset)                                                                            \
    }

// bpf_snprintf(answer, sizeof answer, FORMAT, &address, sizeof address)
static int load_program(const struct kernel_query *query) {
    const struct bpf_insn code[] = {
        POINT(BPF_REG_1, query->exchange_map, offsetof(struct exchange, answer)),
        SET(BPF_REG_2, sizeof query->exchange.answer),
        POINT(BPF_REG_3, query->format_map, 0),
        POINT(BPF_REG_4, query->exchange_map, offsetof(struct exchange, address)),
        SET(BPF_REG_5, sizeof query->exchange.address),
        {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_snprintf},
        {.code = BPF_JMP | BPF_EXIT},
    };
    static const char name[] = "jitprof_names";
    union bpf_attr attr;
    memset(&attr, 0, sizeof attr);
    attr.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
    attr.insns = (uintptr_t)code;
    attr.insn_cnt = COUNT_OF(code);
    attr.license = (uintptr_t) "Dual MIT/GPL";
    memcpy(attr.prog_name, name, sizeof name);
    return bpf(BPF_PROG_LOAD, &attr);
}

static bool ask(struct kernel_query *query, uint64_t address) {
    union bpf_attr run;
    memset(&run, 0, sizeof run);
    run.test.prog_fd = (uint32_t)query->program;
    query->exchange = (struct exchange){.address = address};
    return transfer(BPF_MAP_UPDATE_ELEM, query->exchange_map, &query->exchange) &&
           bpf(BPF_PROG_TEST_RUN, &run) == 0 &&
           transfer(BPF_MAP_LOOKUP_ELEM, query->exchange_map, &query->exchange) &&
           *query->exchange.answer;
}

struct kernel_query *kernel_query_open(void) {
    struct kernel_query *query = xcalloc(1, sizeof *query);
    query->exchange_map = make_map(sizeof query->exchange, 0);
    query->format_map = make_map(sizeof FORMAT, BPF_F_RDONLY_PROG);
    bool has_format = transfer(BPF_MAP_UPDATE_ELEM, query->format_map, FORMAT) &&
                      transfer(BPF_MAP_FREEZE, query->format_map, NULL);
    query->program = has_format ? load_program(query) : -1;
    if (query->program >= 0 && ask(query, 1))
        return query;
    kernel_query_close(query);
    return NULL;
}

void kernel_query_close(struct kernel_query *query) {
    if (!query)
        return;
    release_fd(&query->program);
    release_fd(&query->format_map);
    release_fd(&query->exchange_map);
    free(query);
}

bool kernel_query_find(struct kernel_query *query, uint64_t address,
                       struct kernel_function *function) {
    char *name = query->exchange.answer, *plus = ask(query, address) ? strchr(name, '+') : NULL;
    uint64_t offset, size;
    const char *rest = plus ? scan_hex(plus + 1, &offset) : NULL;
    if (!rest || *rest != '/' || !scan_hex(rest + 1, &size) || offset >= size ||
        size > LARGEST_KERNEL_FUNCTION)
        return false;
    char *module = strchr(plus, '[');
    if (module)
        module[strcspn(module, "]")] = '\0';
    *plus = '\0';
    if (!kallsyms_is_function(name))
        return false;
    name[demangle_length_without_clone(name, (size_t)(plus - name))] = '\0';
    *function = (struct kernel_function){address - offset, address - offset + size, name,
                                         module ? module + 1 : "kernel"};
    return true;
}
