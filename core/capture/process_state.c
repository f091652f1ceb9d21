#include "capture/process_state.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "elf/elf_file.h"
#include "linux/proc_scan.h"

enum {
    MOST_CACHED = 16 << 20, // what one sample may read
    // A runtime keeps a label for each of these, so one that churns through code starts afresh.
    MOST_MADE_UP = 200000,
};

static bool read_memory(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    struct process_state *state =
        (struct process_state *)((char *)remote - offsetof(struct process_state, memory));
    if (remote_read(&state->live.remote, address, bytes, size))
        return true;
    const struct mapping *mapping = process_mapping(state->process, address);
    return mapping && mapping->image && size <= mapping->end - address &&
           elf_file_read_padded(elf_image_file(mapping->image),
                                address - mapping->start + mapping->offset, bytes, size);
}

// A first thread that has exited before the others has no memory.
static void open_memory(struct process_state *state, uint32_t pid) {
    SCOPED(id_list_free) id_list tids = {0};
    struct error *error = remote_process_open(&state->live, (pid_t)pid);
    if (error)
        proc_list_threads(pid, &tids);
    if (tids.count > 1)
        error_free(remote_process_open(&state->live, (pid_t)tids.items[1]));
    error_free(error);
}

static struct process_state *new_state(const struct process *process) {
    static atomic_uint_least64_t serials;
    struct process_state *state = xcalloc(1, sizeof *state);
    state->serial = ++serials;
    state->process = process;
    state->memory.read = read_memory;
    state->pages = remote_cache_new(&state->memory, MOST_CACHED);
    open_memory(state, process->pid);
    return state;
}

struct process_state *process_state(struct process *process) {
    if (!process->state)
        process->state = new_state(process);
    return process->state;
}

struct process_state *process_state_twin(struct process *process, unsigned number) {
    struct process_state *first = process->state;
    if (!first->twins[number])
        first->twins[number] = new_state(process);
    return first->twins[number];
}

static void free_one(struct process_state *state) {
    vector_each (instance, &state->instances)
        instance->runtime->detach(instance->state);
    vector_free(&state->instances);
    if (state->copier)
        copier_set_plan(state->copier, state->copied_thread, NULL);
    id_map_free(&state->word_asked);
    id_map_free(&state->named);
    id_map_free(&state->made_up);
    remote_cache_free(&state->pages);
    remote_process_close(&state->live);
    free(state);
}

void process_state_free(void *untyped) {
    struct process_state *state = untyped;
    for (size_t number = 0; number < MOST_TWINS; number++)
        if (state->twins[number])
            free_one(state->twins[number]);
    free_one(state);
}

void process_state_begin_segment(struct process *process) {
    struct process_state *state = process->state;
    if (state && state->made_up.count > MOST_MADE_UP) {
        process_state_free(state);
        process->state = NULL;
    } else if (state) {
        id_map_free(&state->named);
        id_map_each (slot, &state->made_up)
            slot->value &= ~(uint64_t)MADE_UP_IS_STATED;
        id_map_free(&state->word_asked);
        state->is_listed = false;
        vector_each (instance, &state->instances)
            if (instance->runtime->begin_segment)
                instance->runtime->begin_segment(instance->state);
    }
}
