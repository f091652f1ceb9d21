#include "capture/kernel_frames.h"

#include "base/text.h"
#include "symbols/kernel_query.h"

// The three ranges of disguised addresses, where no real kernel has code. The kernel's own
// functions keep their distance from `_text`, so that perf can name them. Functions of modules and
// BPF programs are placed one after another, in the order in which they are first sampled.
#define AREA_SIZE (UINT64_C(1) << 30)
#define TEXT_START UINT64_C(0xffffffff00000000)
#define LOADED_START (TEXT_START + AREA_SIZE)
#define UNKNOWN_ADDRESS (TEXT_START - AREA_SIZE)

static struct record kernel_record(uint32_t type) {
    return (struct record){.type = type, .misc = PERF_RECORD_MISC_KERNEL, .pid = RECORD_KERNEL_PID};
}

void kernel_frames_open(struct kernel_frames *kernel, struct symbol_sink names,
                        struct journal *journal) {
    *kernel = (struct kernel_frames){
        .names = names, .journal = journal, .text = kallsyms_running_text_start()};
    // A query would answer even where the administrator has hidden the addresses.
    if (kernel->text)
        kernel->query = kernel_query_open();
    if (!kernel->query)
        kernel->table = kallsyms_of_running_kernel();
}

void kernel_frames_begin_segment(struct kernel_frames *kernel) {
    id_map_free(&kernel->addresses);
    id_map_free(&kernel->stated);
    struct record record = kernel_record(PERF_RECORD_MMAP2);
    record.mmap = (struct mmap_record){.start = TEXT_START,
                                       .length = AREA_SIZE,
                                       .offset = TEXT_START,
                                       .path = "[kernel.kallsyms]_text"};
    journal_add(kernel->journal, &record);
}

void kernel_frames_free(struct kernel_frames *kernel) {
    kernel_query_close(kernel->query);
    kallsyms_free(kernel->table);
    id_map_free(&kernel->addresses);
    id_map_free(&kernel->functions);
    id_map_free(&kernel->stated);
}

static bool find_function(struct kernel_frames *kernel, uint64_t address,
                          struct kernel_function *function) {
    if (kernel->query)
        return kernel_query_find(kernel->query, address, function);
    return kernel->table && kallsyms_find(kernel->table, address, function);
}

// A query gives BPF's generated code no module, so only the name tells it from the kernel's own.
static bool moves_with_text(const struct kernel_frames *kernel,
                            const struct kernel_function *function) {
    return strcmp(function->module, "kernel") == 0 && !text_starts_with(function->name, "bpf_") &&
           function->start - kernel->text < AREA_SIZE - LARGEST_KERNEL_FUNCTION;
}

// Returns the function's disguised start address, or 0 when the range is full.
static uint64_t place(struct kernel_frames *kernel, const struct kernel_function *function) {
    if (moves_with_text(kernel, function))
        return TEXT_START + (function->start - kernel->text);
    uint64_t size = function->end - function->start;
    if (!id_map_get(&kernel->functions, function->start) &&
        size <= AREA_SIZE - kernel->loaded_size) {
        id_map_set(&kernel->functions, function->start, LOADED_START + kernel->loaded_size);
        kernel->loaded_size += size;
    }
    return id_map_get(&kernel->functions, function->start);
}

static void state(struct kernel_frames *kernel, const struct kernel_function *function,
                  uint64_t start) {
    id_map_set(&kernel->stated, start, true);
    if (start >= LOADED_START) { // perf learns such a name from the journal
        struct record record = kernel_record(PERF_RECORD_KSYMBOL);
        record.mmap = (struct mmap_record){
            .start = start, .length = function->end - function->start, .path = function->name};
        journal_add(kernel->journal, &record);
    }
    kernel->names.add(kernel->names.context, &(struct symbol){
                                                 .pid = SYMBOL_KERNEL_PID,
                                                 .start = start,
                                                 .end = start + (function->end - function->start),
                                                 .until = SYMBOL_FOREVER,
                                                 .kind = SYMBOL_KERNEL,
                                                 .name = function->name,
                                                 .module = function->module,
                                             });
}

uint64_t kernel_frames_disguise(struct kernel_frames *kernel, uint64_t address) {
    uint64_t disguise = id_map_get(&kernel->addresses, address);
    if (disguise)
        return disguise;
    struct kernel_function function;
    uint64_t start = find_function(kernel, address, &function) ? place(kernel, &function) : 0;
    if (start && !id_map_get(&kernel->stated, start))
        state(kernel, &function, start);
    disguise = start ? start + (address - function.start) : UNKNOWN_ADDRESS;
    id_map_set(&kernel->addresses, address, disguise);
    return disguise;
}
