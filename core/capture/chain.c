#include "capture/chain.h"

#include "base/memory.h"
#include "capture/stack_copies.h"

// A made-up address lies in the middle of its range, since readers look up the byte before it.
enum {
    MADE_UP_SPACING = 16
};

#define USER_MARK ((uint64_t)PERF_CONTEXT_USER)

struct process_state *process_state(struct process *process) {
    if (!process->state)
        process->state = xcalloc(1, sizeof(struct process_state));
    return process->state;
}

void process_state_free(void *untyped) {
    struct process_state *state = untyped;
    id_map_free(&state->named);
    id_map_free(&state->made_up);
    process_view_free(state->view);
    free(state);
}

void chain_free(struct chain *chain) {
    vector_free(&chain->entries);
    kernel_frames_free(&chain->kernel);
}

// A return address may already be in the next function, so the call before it is looked up.
static uint64_t lookup_address(const struct chain *chain, uint64_t address) {
    return address - !chain_entry_is_mark(chain->entries.items[chain->entries.count - 1]);
}

static void add_kernel_code(struct chain *chain, uint64_t address) {
    uint64_t lookup = lookup_address(chain, address);
    uint64_t disguise = kernel_frames_disguise(&chain->kernel, lookup) + (address - lookup);
    vector_push(&chain->entries, disguise);
}

size_t chain_begin(struct chain *chain, struct process *process, const struct record *record) {
    const struct sample_record *sample = &record->sample;
    chain->entries.count = 0;
    chain->process = process;
    chain->entry_reach = 0;

    size_t used = 0;
    if (sample_is_in_kernel(record))
        vector_push(&chain->entries, (uint64_t)PERF_CONTEXT_KERNEL);
    for (; used < sample->chain_length && sample->chain[used] != USER_MARK; used++)
        if (chain->entries.count && !chain_entry_is_mark(sample->chain[used]))
            add_kernel_code(chain, sample->chain[used]);
    if (chain->entries.count == 1)
        add_kernel_code(chain, sample->ip);
    vector_push(&chain->entries, USER_MARK);
    return used + (used < sample->chain_length);
}

void chain_add_code(struct chain *chain, uint64_t address) {
    uint64_t lookup = lookup_address(chain, address);
    vector_push(&chain->entries, address);
    const struct mapping *mapping = process_mapping(chain->process, lookup);
    if (!mapping || !mapping->image)
        return;
    elf_image_mark_hit(mapping->image);
    struct elf_site site = {
        .pid = chain->process->pid,
        .address = lookup,
        .file_offset = lookup - mapping->start + mapping->offset,
        .mapped_since = mapping->since,
        .image = mapping->image,
        .path = mapping->path,
    };
    if (namer_visit_elf(&chain->namer, &process_state(chain->process)->named, &site))
        chain->entry_reach = chain->entries.count + FRAMES_BELOW_ENTRY;
}

void chain_add_made_up(struct chain *chain, uint64_t key, const struct symbol *frame) {
    struct id_map *known = &process_state(chain->process)->made_up;
    uint64_t address = id_map_get(known, key);
    if (!address) {
        struct symbol symbol = *frame;
        symbol.pid = chain->process->pid;
        symbol.start = MADE_UP_START + chain->made_up_count++ * MADE_UP_SPACING;
        symbol.end = symbol.start + MADE_UP_SPACING;
        symbol.since = symbol.settled = chain->process->since;
        symbol.until = SYMBOL_FOREVER;
        chain->namer.sink.add(chain->namer.sink.context, &symbol);
        address = symbol.start + MADE_UP_SPACING / 2;
        id_map_set(known, key, address);
    }
    vector_push(&chain->entries, address);
}

bool chain_is_at_thread_entry(const struct chain *chain) {
    return chain->entries.count <= chain->entry_reach;
}

void chain_end(struct chain *chain, bool rooted, const char *marker) {
    if (rooted)
        vector_push(&chain->entries, USER_MARK);
    else if (marker)
        chain_add_made_up(chain, (uintptr_t)marker,
                          &(struct symbol){.kind = SYMBOL_MARKER, .name = marker});
}
