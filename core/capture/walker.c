#include "capture/walker.h"

#include "base/clock.h"
#include "base/memory.h"
#include "unwind/pointer_chain.h"

enum {
    USUALLY_CACHED = 1 << 20 // more than this is dropped before the next sample
};

void walker_open(struct walker *walker, const struct walk_rules *rules) {
    *walker = (struct walker){.rules = *rules, .batch = 1};
    walker->depth_limit = (size_t)proc_sysctl("kernel/perf_event_max_stack", PERF_MAX_STACK_DEPTH);
    for (size_t index = 0; RUNTIMES[index]; index++) {
        if (!rules->modes[index])
            continue;
        walker->rules.modes[index] = xstrdup(rules->modes[index]);
        bool takes_chains = !RUNTIMES[index]->step || RUNTIMES[index]->find_rule;
        if (RUNTIMES[index]->attach && (rules->copies_stacks || takes_chains))
            walker->readable |= 1U << index;
    }
}

void walker_close(struct walker *walker) {
    for (size_t index = 0; RUNTIMES[index]; index++) {
        free((char *)walker->rules.modes[index]);
        error_free(walker->problems[index].error);
    }
    vector_free(&walker->walk.frames);
    vector_free(&walker->batch_pids);
}

void walker_begin_batch(struct walker *walker, const struct tasks *tasks) {
    vector_each (pid, &walker->batch_pids) {
        const struct process *process = tasks_process(tasks, *pid);
        struct process_state *state = process ? process->state : NULL;
        if (state && walker->number)
            state = state->twins[walker->number - 1];
        if (state)
            remote_cache_free(&state->pages);
    }
    walker->batch_pids.count = 0;
    walker->batch++;
}

static struct elf_image *own_image(const struct walker *walker, struct elf_image *image) {
    return image && walker->number ? elf_image_twin(image, walker->number - 1) : image;
}

// A process may map a part of a file's code a second time, to have it near generated code. So only
// the largest mapping tells where the file was loaded.
static const struct mapping *find_largest(const struct process *process,
                                          const struct elf_image *image) {
    const struct mapping *found = NULL;
    mappings_each(mapping, &process->mappings) {
        if (mapping->image == image &&
            (!found || mapping->end - mapping->start > found->end - found->start))
            found = mapping;
    }
    return found;
}

static const struct mapping *find_runtime(const struct process *process, size_t index) {
    mappings_each(mapping, &process->mappings) {
        if (mapping->image && runtime_file_of(mapping->image, mapping->path)->runtimes >> index & 1)
            return find_largest(process, mapping->image);
    }
    return NULL;
}

static void attach(struct walker *walker, struct process_state *state, size_t index,
                   const struct mapping *mapping) {
    struct runtime_process host = {.pid = state->process->pid,
                                   .live = &state->live.remote,
                                   .pages = &state->pages,
                                   .mode = walker->rules.modes[index],
                                   .wants_lines = walker->rules.wants_lines};
    if (!mapping || !elf_image_bias(mapping->image, mapping->start, mapping->end - mapping->start,
                                    mapping->offset, &host.bias))
        return;
    host.image = own_image(walker, mapping->image);
    const struct runtime_file *file =
        host.image ? runtime_file_of(host.image, mapping->path) : NULL;
    if (!file || !(file->runtimes >> index & 1))
        return;
    struct runtime_instance instance = {.runtime = RUNTIMES[index], .image = mapping->image};
    struct error *error = instance.runtime->attach(file->loaded[index], &host, &instance.state);
    if (instance.state)
        vector_push(&state->instances, instance);
    bool is_settled = !error || strcmp(error->code, "starting") != 0;
    state->settled |= (runtime_set)is_settled << index;
    char byte;
    if (error && is_settled && !walker->problems[index].error &&
        remote_read(host.live, mapping->start, &byte, 1)) // a process that has exited is no problem
        walker->problems[index] = (struct runtime_problem){host.pid, error};
    else
        error_free(error);
}

// Attaches in a helper's state the next runtime that the first walker has attached. It reads only
// the helper's own images, because the capture thread may be loading tables into the originals.
static void attach_like_first(struct walker *walker, struct process_state *twin) {
    const struct process_state *first = twin->process->state;
    if (twin->tried || twin->instances.count == first->instances.count)
        return;
    const struct runtime_instance *model = &first->instances.items[twin->instances.count];
    size_t index = 0;
    while (RUNTIMES[index] != model->runtime)
        index++;
    twin->tried = 1U << index;
    if (twin->settled >> index & 1)
        return;
    attach(walker, twin, index, find_largest(twin->process, model->image));
    twin->attached_at = clock_now();
}

struct process_state *walker_visit(struct walker *walker, struct process *process) {
    struct process_state *state =
        walker->number ? process_state_twin(process, walker->number - 1) : process_state(process);
    // Naming a wait's frames may have read pages since the last batch with a sample.
    if (state->pages.size > USUALLY_CACHED || state->batch != walker->batch)
        remote_cache_free(&state->pages);
    if (state->batch != walker->batch) {
        state->batch = walker->batch;
        state->tried = 0;
        vector_push(&walker->batch_pids, process->pid);
        vector_each (instance, &state->instances)
            if (instance->runtime->begin_batch)
                instance->runtime->begin_batch(instance->state);
    }
    if (walker->number) {
        attach_like_first(walker, state);
        return state;
    }
    runtime_set due = process->runtimes & walker->readable & ~(state->settled | state->tried);
    state->tried |= due;
    for (size_t index = 0; due >> index; index++)
        if (due >> index & 1)
            attach(walker, state, index, find_runtime(process, index));
    return state;
}

static bool find_code(void *context, uint64_t address, struct code_region *region) {
    struct walker *walker = context;
    const struct mapping *mapping = process_mapping(walker->process, address);
    if (!mapping || mapping->start >= MADE_UP_START)
        return false;
    struct elf_image *image = own_image(walker, mapping->image);
    walker->lacks_twin |= mapping->image && !image;
    *region = (struct code_region){mapping->start, mapping->end, image,
                                   address - mapping->start + mapping->offset, mapping->path};
    return true;
}

static bool find_rule(void *context, uint64_t address, struct return_rule *rule) {
    const struct walker *walker = context;
    const struct process_state *state = walker->process->state;
    if (walker->number)
        state = state->twins[walker->number - 1];
    vector_each (each, &state->instances)
        if (each->runtime->find_rule &&
            each->runtime->find_rule(each->state, &walker->walk, address, rule))
            return true;
    return false;
}

static void add_address(struct walk *walk, uint64_t address) {
    vector_push(&walk->frames, (struct walked_frame){.address = address});
}

static bool lacks_frame_pointers(const struct walker *walker, const struct process *process) {
    for (size_t index = 0; RUNTIMES[index]; index++)
        if ((process->runtimes & walker->readable) >> index & 1 &&
            RUNTIMES[index]->lacks_frame_pointers)
            return true;
    return false;
}

static void update_thread_word(struct walker *walker, struct process_state *state, uint32_t tid,
                               uint64_t thread, uint64_t seen) {
    vector_each (instance, &state->instances) {
        if (!instance->runtime->thread_word ||
            !(state->drafted >> (instance - state->instances.items) & 1) ||
            id_map_get(&state->word_asked, tid) >= walker->batch)
            continue;
        struct thread_query query = {.seen = seen};
        uint64_t word = proc_inner_tid(state->process->pid, tid, &query.tid)
                            ? instance->runtime->thread_word(instance->state, query)
                            : 0;
        id_map_set(&state->word_asked, tid, word ? UINT64_MAX : walker->batch);
        if (word)
            copier_set_thread_word(walker->copier, thread, word);
    }
}

// Sends every thread's word to the copier in advance. Otherwise a thread's first sample would lack
// what the plan copies, and that may be the only sample of a thread that blocks for long.
static void tell_of_all_threads(struct walker *walker, struct process_state *state) {
    SCOPED(id_list_free) id_list tids = {0};
    uint32_t pid = state->process->pid;
    if (copier_foretell_thread(walker->copier, pid, pid))
        proc_list_threads(pid, &tids);
    uint64_t now = clock_now();
    vector_each (tid, &tids)
        update_thread_word(walker, state, *tid, copier_foretell_thread(walker->copier, pid, *tid),
                           now);
}

static bool is_same_plan(const struct plan_builder *one, const struct plan_builder *other) {
    for (unsigned index = 0; index < one->count; index++) {
        struct snapshot_step left = one->plan.steps[index], right = other->plan.steps[index];
        if (left.action != right.action || left.value != right.value || left.other != right.other ||
            left.size != right.size || left.number != right.number)
            return false;
    }
    return one->count == other->count;
}

// A helper's instances make their plans too, so that they know what a snapshot holds.
static void update_plan(struct walker *walker, struct process_state *state, uint64_t thread) {
    if (state->plan_batch == walker->batch)
        return;
    state->plan_batch = walker->batch;
    for (size_t index = 0; index < state->instances.count; index++) {
        const struct runtime_instance *instance = &state->instances.items[index];
        if (!instance->runtime->plan_snapshot || state->planned >> index & 1)
            continue;
        struct plan_builder longer = state->plan;
        bool is_final = instance->runtime->plan_snapshot(instance->state, &longer);
        bool is_usable = longer.count > state->plan.count && longer.count <= SNAPSHOT_STEPS;
        state->planned |= (uint32_t)is_final << index;
        if (is_final && is_usable)
            state->plan = longer;
        if (!is_usable || walker->number || is_same_plan(&longer, &state->sent))
            continue;
        state->sent = longer;
        state->drafted |= 1U << index;
        state->copier = walker->copier;
        state->copied_thread = thread;
        copier_set_plan(walker->copier, thread, &longer.plan);
        tell_of_all_threads(walker, state);
    }
}

static void make_sleepers_plan(struct walker *walker, const struct process_state *state) {
    struct sleepers_plan *plan = &walker->sleepers_plan;
    *plan = (struct sleepers_plan){state->serial, walker->batch, state->planned, state->plan};
    for (size_t index = 0; index < state->instances.count; index++) {
        const struct runtime_instance *instance = &state->instances.items[index];
        if (!instance->runtime->plan_snapshot || state->planned >> index & 1)
            continue;
        struct plan_builder longer = plan->builder;
        instance->runtime->plan_snapshot(instance->state, &longer);
        if (longer.count > plan->builder.count && longer.count <= SNAPSHOT_STEPS) {
            plan->builder = longer;
            plan->instances |= 1U << index;
        }
    }
}

const struct snapshot_plan *walker_plan_for(struct walker *walker, struct process *process,
                                            uint32_t tid, uint64_t *thread_word) {
    const struct process_state *state = process->state;
    const struct sleepers_plan *plan = &walker->sleepers_plan;
    if (plan->state_serial != state->serial || plan->batch != walker->batch)
        make_sleepers_plan(walker, state);
    *thread_word = 0;
    for (size_t index = 0; index < state->instances.count && !*thread_word; index++) {
        const struct runtime_instance *instance = &state->instances.items[index];
        struct thread_query query = {.seen = clock_now()};
        if (instance->runtime->thread_word && plan->instances >> index & 1 &&
            proc_inner_tid(process->pid, tid, &query.tid))
            *thread_word = instance->runtime->thread_word(instance->state, query);
    }
    return &plan->builder.plan;
}

static void plan_unsampled(struct walker *walker, struct process *process) {
    struct process_state *state = walker_visit(walker, process);
    uint64_t thread = copier_foretell_thread(walker->copier, process->pid, process->pid);
    if (thread)
        update_plan(walker, state, thread);
}

void walker_plan_early(struct walker *walker, struct process *process) {
    for (size_t index = 0; process && RUNTIMES[index]; index++) {
        if (!RUNTIMES[index]->plans_at_once ||
            !((process->runtimes & walker->readable) >> index & 1) ||
            process_state(process)->settled >> index & 1)
            continue;
        process_state(process)->plan_batch = 0; // a sample may have come just before the mapping
        plan_unsampled(walker, process);
    }
}

void walker_prepare(struct walker *walker, struct process *process) {
    if (!(process->runtimes & walker->readable))
        return;
    struct elf_function ignored;
    mappings_each(mapping, &process->mappings) {
        if (!mapping->image)
            continue;
        if (runtime_file_of(mapping->image, mapping->path)->runtimes ||
            strstr(mapping->path, "/libc.so"))
            elf_image_find_function(mapping->image, 0, &ignored);
    }
    plan_unsampled(walker, process);
}

// Returns whether the walk was over the copy.
static bool unwind_copy(struct walker *walker, struct process_state *state,
                        const struct record *record) {
    const struct process *process = state->process;
    const struct sample_record *sample = &record->sample;
    struct walk *walk = &walker->walk;
    if (sample->registers)
        walk->frame = frame_from_sample(sample->registers);
    // An exiting thread has no user state any more, and within execve the registers are still those
    // of the program before. Either way the kernel's frames are the whole stack.
    walk->rooted = sample_is_in_kernel(record) &&
                   (!sample->registers || !process_mapping(process, frame_pc(&walk->frame)));
    if (walk->rooted)
        return false;
    if (!sample->registers) { // a 32-bit process
        add_address(walk, sample->ip);
        return false;
    }
    struct snapshot instant = snapshot_over(sample->extras, sample->extras_size);
    walk->instant = sample->copied_thread || sample->is_of_sleeper ? &instant.remote : NULL;
    walk->stop_at_jit |= lacks_frame_pointers(walker, process);
    walk->stack =
        (struct stack_copy){sample->stack, frame_sp(&walk->frame), sample->stack_size, false, 0};
    walk->stack_is_cut = sample->stack_is_cut;
    runtime_unwind(state->instances.items, state->instances.count, walk);
    walk->instant = NULL;
    return true;
}

void walker_guide_copier(struct walker *walker, struct process *process,
                         const struct record *record, const struct walked *walked) {
    if (!walked->used_copy || !record->sample.copied_thread)
        return;
    struct process_state *state = process->state;
    copier_note_walk(walker->copier, record, walked->bytes_used, walked->wanted_more);
    update_plan(walker, state, record->sample.copied_thread);
    update_thread_word(walker, state, record->tid, record->sample.copied_thread, record->time);
}

// Takes the user frames that the kernel found, which start at entry `first` of the sample's chain.
static void follow_chain(struct walker *walker, const struct record *record, size_t first) {
    const struct sample_record *sample = &record->sample;
    struct walk *walk = &walker->walk;
    size_t depth = 0;
    for (size_t index = 0; index < sample->chain_length; index++)
        depth += !chain_entry_is_mark(sample->chain[index]);
    if (depth >= walker->depth_limit)
        walk->ending = "[truncated]";
    if (first >= sample->chain_length) {
        walk->rooted = sample_is_in_kernel(record) && !walk->ending;
        if (!sample_is_in_kernel(record))
            add_address(walk, sample->ip);
        return;
    }
    pointer_chain_follow(walk, sample->chain + first, sample->chain_length - first,
                         sample->registers, sample->stack, sample->stack_size);
}

// Whether a helper can walk this sample. It needs all of the first walker's runtimes, attached
// before the sample was taken, because a runtime cannot be sure of the names of earlier code.
static bool can_help(const struct process_state *twin, const struct record *record) {
    const struct process_state *first = twin->process->state;
    return twin->instances.count == first->instances.count && record->time > twin->attached_at;
}

bool walker_walk(struct walker *walker, struct process *process, const struct record *record,
                 struct walked *walked) {
    struct process_state *state = walker_visit(walker, process);
    if (walker->number && !can_help(state, record))
        return false;
    if (walker->number && record->sample.copied_thread)
        update_plan(walker, state, record->sample.copied_thread);
    walker->process = process;
    walker->lacks_twin = false;
    const struct sample_record *sample = &record->sample;
    struct walk *walk = &walker->walk;
    walk->frames.count = 0;
    *walk = (struct walk){.find_code = find_code,
                          .find_rule = find_rule,
                          .context = walker,
                          .memory = &state->pages.remote,
                          .stop_at_jit = walker->rules.stop_at_jit,
                          .time = record->time,
                          .frames = walk->frames};
    size_t kernel_end = 0;
    while (kernel_end < sample->chain_length &&
           sample->chain[kernel_end] != (uint64_t)PERF_CONTEXT_USER)
        kernel_end++;
    bool used_copy = false;
    bool has_copy = walker->rules.copies_stacks || sample->is_of_sleeper;
    if (has_copy)
        used_copy = unwind_copy(walker, state, record);
    else
        follow_chain(walker, record, kernel_end + 1);
    vector_each (instance, &state->instances)
        if (!has_copy && instance->runtime->end_walk)
            instance->runtime->end_walk(instance->state, walk);

    struct sampled_stack stack = {.frames = walk->frames.items,
                                  .frame_count = walk->frames.count,
                                  .ending = walk->ending,
                                  .rooted = walk->rooted,
                                  .has_gap = walk->has_gap};
    if (sample_is_in_kernel(record) && !walker->rules.omits_kernel_frames) {
        // The chain starts with a mark.
        stack.kernel = kernel_end > 1 ? sample->chain + 1 : &sample->ip;
        stack.kernel_count = kernel_end > 1 ? kernel_end - 1 : 1;
    }
    *walked = (struct walked){stack, used_copy, walk->stack.overrun, walk->stack.used,
                              process_state(process)->serial};
    return !walker->lacks_twin;
}
