#include "symbols/kernel_query.h"

#include <bpf/bpf.h>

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
static const uint32_t KEY = 0;

static int make_map(uint32_t value_size, uint32_t flags) {
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = flags);
    return bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof KEY, value_size, 1, &options);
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
    return bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "jitprof_names", "Dual MIT/GPL", code,
                         COUNT_OF(code), NULL);
}

static bool ask(struct kernel_query *query, uint64_t address) {
    query->exchange = (struct exchange){.address = address};
    return bpf_map_update_elem(query->exchange_map, &KEY, &query->exchange, BPF_ANY) == 0 &&
           bpf_prog_test_run_opts(query->program, NULL) == 0 &&
           bpf_map_lookup_elem(query->exchange_map, &KEY, &query->exchange) == 0 &&
           *query->exchange.answer;
}

struct kernel_query *kernel_query_open(void) {
    struct kernel_query *query = xcalloc(1, sizeof *query);
    query->exchange_map = make_map(sizeof query->exchange, 0);
    query->format_map = make_map(sizeof FORMAT, BPF_F_RDONLY_PROG);
    bool has_format = bpf_map_update_elem(query->format_map, &KEY, FORMAT, BPF_ANY) == 0 &&
                      bpf_map_freeze(query->format_map) == 0;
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
