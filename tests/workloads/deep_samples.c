// A stand-in for a long `perf record -g` of a Java service, which would take an hour to record.
//
//   deep_samples PID SAMPLES PERF_DATA PERF_MAP [STACKS DEPTH]
//
// The map has 120,000 methods. The samples fall on 50,000 stacks, 60 frames deep on average, each
// of which branches off an earlier one near its leaf. A leaf's address is anywhere in its method.
// With STACKS and DEPTH, all stacks are that deep, and they take turns so that each is sampled.
#include <err.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    METHODS = 120000,
    METHOD_SIZE = 512,
    MOST_STACKS = 200000,
    SHALLOWEST = 30,
    DEEPEST = 90,
    LONGEST_BRANCH = 12,
    THREADS = 16,
    PERIOD = 10000000,
    SAMPLES_IN_ROUND = 1000,
    FINISHED_ROUND = 68,
};

static const uint64_t code_start = 0x7f0000000000;

static struct stack {
    uint32_t depth, methods[DEEPEST]; // root first
} stacks[MOST_STACKS];

static uint32_t stack_count = 50000, fixed_depth;

static uint32_t below(uint32_t limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(state >> 33) % limit;
}

static void make_stacks(void) {
    for (uint32_t index = 0; index < stack_count; index++) {
        struct stack *stack = &stacks[index];
        uint32_t depth = (SHALLOWEST + DEEPEST) / 2;
        if (index) {
            *stack = stacks[below(index)];
            stack->depth -= 1 + below(LONGEST_BRANCH);
            depth = stack->depth + 1 + below(LONGEST_BRANCH);
        }
        if (fixed_depth)
            depth = fixed_depth;
        while (stack->depth < SHALLOWEST || (stack->depth < depth && stack->depth < DEEPEST))
            stack->methods[stack->depth++] = below(METHODS);
    }
}

static void put(FILE *file, const void *bytes, size_t size) {
    if (fwrite(bytes, 1, size, file) != size)
        err(1, "write");
}

static void put_record(FILE *file, uint32_t type, const void *body, size_t size) {
    struct perf_event_header header = {type, PERF_RECORD_MISC_USER,
                                       (uint16_t)(sizeof header + size)};
    put(file, &header, sizeof header);
    put(file, body, size);
}

static void put_tasks(FILE *file, uint32_t pid) {
    for (uint32_t thread = 0; thread < THREADS; thread++) {
        struct {
            uint32_t pid, tid;
            char name[16];
            uint64_t task, time;
        } comm = {pid, pid + thread, "worker", 0, 1};
        put_record(file, PERF_RECORD_COMM, &comm, sizeof comm);
    }
    struct {
        uint32_t pid, tid;
        uint64_t start, length, offset;
        char path[8];
        uint64_t task, time;
    } mmap = {pid, pid, code_start, (uint64_t)METHODS * METHOD_SIZE, code_start, "//anon", 0, 2};
    put_record(file, PERF_RECORD_MMAP, &mmap, sizeof mmap);
}

static void put_sample(FILE *file, uint32_t pid, uint64_t time) {
    const struct stack *stack =
        &stacks[fixed_depth ? time / PERIOD % stack_count : below(1 + below(stack_count))];
    struct {
        uint64_t ip;
        uint32_t pid, tid;
        uint64_t time, period, length, chain[1 + DEEPEST];
    } sample = {0, pid, pid + below(THREADS), time, PERIOD, 1, {(uint64_t)PERF_CONTEXT_USER}};
    for (uint32_t at = stack->depth; at-- > 0;) {
        uint32_t offset = at + 1 == stack->depth ? 16 * below(METHOD_SIZE / 16) : METHOD_SIZE / 2;
        sample.chain[sample.length++] =
            code_start + (uint64_t)stack->methods[at] * METHOD_SIZE + offset;
    }
    sample.ip = sample.chain[1];
    put_record(file, PERF_RECORD_SAMPLE, &sample,
               sizeof sample - (DEEPEST - stack->depth) * sizeof(uint64_t));
}

static void write_samples(FILE *file, uint32_t pid, uint64_t count) {
    struct {
        char magic[8];
        uint64_t size, attr_size, attrs[2], data[2], unused[6];
        struct perf_event_attr attr;
        uint64_t ids[2];
    } head = {
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .size = sizeof head.attr,
                 .config = PERF_COUNT_SW_CPU_CLOCK,
                 .sample_period = PERIOD,
                 .sample_id_all = 1,
                 .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN},
    };
    memcpy(head.magic, "PERFILE2", sizeof head.magic);
    head.attr_size = head.attrs[1] = sizeof head.attr + sizeof head.ids;
    head.size = head.attrs[0] = sizeof head - head.attr_size;
    head.data[0] = sizeof head;
    put(file, &head, sizeof head);
    put_tasks(file, pid);
    for (uint64_t index = 1; index <= count; index++) {
        put_sample(file, pid, index * PERIOD);
        if (index % SAMPLES_IN_ROUND == 0)
            put_record(file, FINISHED_ROUND, "", 0);
    }
    head.data[1] = (uint64_t)ftell(file) - sizeof head;
    if (fseek(file, 0, SEEK_SET) != 0)
        err(1, "seek");
    put(file, &head, sizeof head);
}

int main(int argc, char **argv) {
    if (argc == 7) {
        stack_count = (uint32_t)strtoul(argv[5], NULL, 10);
        fixed_depth = (uint32_t)strtoul(argv[6], NULL, 10);
    }
    if (argc != 5 && (!stack_count || stack_count > MOST_STACKS || fixed_depth < SHALLOWEST ||
                      fixed_depth > DEEPEST))
        errx(2, "usage: deep_samples PID SAMPLES PERF_DATA PERF_MAP [STACKS DEPTH]");
    FILE *data = fopen(argv[3], "w"), *map = fopen(argv[4], "w");
    if (!data || !map)
        err(1, "open");
    for (uint64_t method = 0; method < METHODS; method++)
        (void)fprintf(map, "0x%016lx 0x%016x void com.example.shop.Service%lu.handle%lu(int)\n",
                      code_start + method * METHOD_SIZE, METHOD_SIZE, method / 10, method % 10);
    make_stacks();
    write_samples(data, (uint32_t)strtoul(argv[1], NULL, 10), strtoull(argv[2], NULL, 10));
    if (fclose(data) != 0 || fclose(map) != 0)
        err(1, "close");
}
