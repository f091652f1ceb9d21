#include "capture/chain.h"

#include <inttypes.h>

#include "base/memory.h"

// A made-up address lies in the middle of its range, since readers look up the byte before it.
enum {
    MADE_UP_SPACING = 16,
    // With kernel frames and a marker, this is still within `perf script --max-stack 2048`.
    MOST_SPELT_OUT = 1900,
};

#define USER_MARK ((uint64_t)PERF_CONTEXT_USER)

void chain_free(struct chain *chain) {
    vector_free(&chain->entries);
    buffer_free(&chain->run);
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

// Returns `since`, or the segment's start if that is later. Each segment repeats the mappings at
// its start, and readers ignore a symbol that is older than its mapping.
static uint64_t stated_since(const struct chain *chain, uint64_t since) {
    return since > chain->segment_start ? since : chain->segment_start;
}

static void name_generated(struct chain *chain, const struct process_state *state,
                           const struct mapping *mapping, uint64_t address, uint64_t time) {
    struct code_region region = {mapping->start, mapping->end, NULL,
                                 address - mapping->start + mapping->offset, mapping->path};
    vector_each (instance, &state->instances)
        if (instance->runtime->name_code)
            instance->runtime->name_code(instance->state, address, &region, time,
                                         chain->namer.sink);
}

void chain_name_early(struct chain *chain, struct process *process,
                      const struct sampled_stack *stack, uint64_t time) {
    const struct process_state *state = process_state(process);
    for (size_t index = 0; state->instances.count && index < stack->frame_count; index++) {
        uint64_t address = stack->frames[index].address - (index > 0);
        const struct mapping *mapping =
            stack->frames[index].label ? NULL : process_mapping(process, address);
        if (mapping && !mapping->image)
            name_generated(chain, state, mapping, address, time);
    }
}

// Lists the ELF file behind a labelled frame, if binaries are kept. Returns whether it did.
static bool keep_binary(struct chain *chain, const struct process *process, uint64_t address) {
    const struct mapping *mapping = chain->binaries ? process_mapping(process, address) : NULL;
    if (mapping && mapping->image)
        binaries_add(chain->binaries, mapping->image, mapping->path);
    return mapping && mapping->image;
}

// Returns whether threads are known to start in this code.
static bool add_code(struct chain *chain, struct process *process, uint64_t address,
                     uint64_t time) {
    struct process_state *state = process->state;
    uint64_t lookup = lookup_address(chain, address);
    vector_push(&chain->entries, address);
    const struct mapping *mapping = process_mapping(process, lookup);
    if (!mapping)
        return false;
    if (!mapping->image) {
        name_generated(chain, state, mapping, lookup, time);
        return false;
    }
    elf_image_mark_hit(mapping->image);
    if (chain->binaries && !id_map_get(&state->named, lookup))
        binaries_add(chain->binaries, mapping->image, mapping->path);
    struct elf_site site = {
        .pid = process->pid,
        .address = lookup,
        .file_offset = lookup - mapping->start + mapping->offset,
        .mapped_since = stated_since(chain, process_mapped_since(process, mapping)),
        .image = mapping->image,
        .path = mapping->path,
    };
    return namer_visit_elf(&chain->namer, &state->named, &site, is_thread_entry);
}

// Returns the made-up address of the frame with this key, or 0 if the frame's symbol has not been
// written to the current segment.
static uint64_t stated_address(const struct process *process, uint64_t key) {
    const struct process_state *state = process->state;
    uint64_t known = id_map_get(&state->made_up, key);
    return known & MADE_UP_IS_STATED ? known - MADE_UP_IS_STATED + MADE_UP_SPACING / 2 : 0;
}

// Gives a frame a made-up address, writes its symbol and returns the address. Frames with the same
// `key` must be identical. `area` is the start of one half of the made-up address range.
static uint64_t state_frame(struct chain *chain, struct process *process, uint64_t key,
                            uint64_t area, struct symbol frame) {
    struct process_state *state = process->state;
    frame.start = id_map_get(&state->made_up, key);
    if (!frame.start)
        frame.start = area + chain->made_up_count++ * MADE_UP_SPACING % (MADE_UP_LENGTH / 2);
    id_map_set(&state->made_up, key, frame.start | MADE_UP_IS_STATED);
    frame.pid = process->pid;
    frame.end = frame.start + MADE_UP_SPACING;
    frame.since = frame.settled = process->since;
    frame.until = SYMBOL_FOREVER;
    chain->namer.sink.add(chain->namer.sink.context, &frame);
    return stated_address(process, key);
}

static void add_made_up(struct chain *chain, struct process *process, const void *key,
                        const struct symbol *frame) {
    uint64_t address = stated_address(process, (uintptr_t)key);
    if (!address)
        address = state_frame(chain, process, (uintptr_t)key, MADE_UP_START, *frame);
    vector_push(&chain->entries, address);
}

static uint64_t address_of_run(struct chain *chain, struct process *process, const uint64_t *run) {
    uint64_t digest = 0;
    for (size_t index = 0; index < RUN_LENGTH; index++) {
        digest = (digest ^ run[index]) * UINT64_C(0x9e3779b97f4a7c15);
        digest ^= digest >> 29;
    }
    uint64_t address = stated_address(process, digest);
    if (address)
        return address;
    chain->run.size = 0;
    for (size_t index = 0; index < RUN_LENGTH; index++)
        buffer_printf(&chain->run, index ? " %" PRIx64 : "%" PRIx64, run[index]);
    struct symbol frame = {
        .kind = SYMBOL_MARKER, .name = "[more frames]", .callers = buffer_text(&chain->run)};
    return state_frame(chain, process, digest, CALLER_RUNS_START, frame);
}

// Shortens a very deep stack by replacing each run of callers with one made-up address. A record
// holds about 8,000 addresses, and perf shows fewer. Runs are counted from the root, where stacks
// change least.
static void fold_callers(struct chain *chain, struct process *process, size_t first_user_entry) {
    uint64_t *frames = chain->entries.items + first_user_entry;
    size_t count = chain->entries.count - first_user_entry;
    if (count <= MOST_SPELT_OUT)
        return;
    size_t kept = RUN_LENGTH + count % RUN_LENGTH;
    for (size_t next = kept; next < count; next += RUN_LENGTH)
        frames[kept++] = address_of_run(chain, process, frames + next);
    chain->entries.count = first_user_entry + kept;
}

void chain_build(struct chain *chain, struct process *process, const struct sampled_stack *stack,
                 struct record *sample) {
    process_state(process);
    chain->entries.count = 0;
    // The state goes in a context of its own. The real leaf then still follows a context mark, so
    // readers do not take it for a return address.
    if (stack->state) {
        vector_push(&chain->entries, USER_MARK);
        add_made_up(chain, process, stack->state, stack->state);
    }
    if (stack->kernel_count)
        vector_push(&chain->entries, (uint64_t)PERF_CONTEXT_KERNEL);
    for (size_t index = 0; index < stack->kernel_count; index++)
        if (!chain_entry_is_mark(stack->kernel[index]))
            add_kernel_code(chain, stack->kernel[index]);

    vector_push(&chain->entries, USER_MARK);
    size_t first_user_entry = chain->entries.count;
    bool rooted = stack->rooted;
    uint64_t annotated = 0; // for `perf annotate`, which needs the true address of the sample
    for (size_t index = 0; index < stack->frame_count; index++) {
        const struct walked_frame *frame = &stack->frames[index];
        if (frame->label && keep_binary(chain, process, frame->address) && !index)
            annotated = frame->address;
        if (frame->label)
            add_made_up(chain, process, frame->label, frame->label);
        else if (add_code(chain, process, frame->address, sample->time))
            rooted |= !stack->has_gap && stack->frame_count - index <= FRAMES_BELOW_ENTRY + 1;
    }
    fold_callers(chain, process, first_user_entry);
    if (rooted)
        vector_push(&chain->entries, USER_MARK);
    else if (stack->ending)
        add_made_up(chain, process, stack->ending,
                    &(struct symbol){.kind = SYMBOL_MARKER, .name = stack->ending});

    bool is_in_kernel = stack->kernel_count && !stack->state;
    sample->misc = is_in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    sample->sample.chain = chain->entries.items;
    sample->sample.chain_length = chain->entries.count;
    bool has_frame = chain->entries.count > 1 && !chain_entry_is_mark(chain->entries.items[1]);
    sample->sample.ip = has_frame ? chain->entries.items[1] : 0;
    if (annotated && !stack->kernel_count && !stack->state)
        sample->sample.ip = annotated;
}
