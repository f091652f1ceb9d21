#include "profile/load.h"

#include "base/memory.h"
#include "perf/reader.h"
#include "profile/chain_cache.h"
#include "profile/resolver.h"
#include "profile/runtime_work.h"
#include "runtime/runtime.h"

// A new chain of callers mostly shares its root with an old one, so parts of chains are kept too.
enum {
    CACHED_EVERY = 8
};

struct chain_step {
    uint64_t address;
    bool in_kernel;
    struct chain_digest digest; // of the steps from the root to this one
};

struct loader {
    struct profile *profile;
    const struct load_request *request;
    struct tasks tasks;
    struct resolver resolver;
    struct chain_cache callers;
    VECTOR(struct chain_step) steps;
    struct buffer rooted_stacks; // of another tool's file: 1 for no, 2 for yes, 0 until known
    uint64_t lost_in_rings, lost_by_perfs_count;
};

static void loader_free(struct loader *loader) {
    resolver_free(&loader->resolver);
    chain_cache_free(&loader->callers);
    vector_free(&loader->steps);
    buffer_free(&loader->rooted_stacks);
}

// A stack on its way from the root to the leaf.
struct descent {
    struct process *process;
    uint64_t time, valid_until;
    uint32_t stack;
    const struct work_rule *thread_work;
};

// Returns which addresses would have led to the same stack.
static struct frame_run descend(struct loader *loader, struct descent *descent,
                                const struct chain_step *step) {
    struct stack_tree *tree = &loader->profile->tree;
    if (step->in_kernel) {
        uint32_t frame = resolver_kernel_frame(&loader->resolver, step->address);
        descent->stack = stack_tree_extend(tree, descent->stack, frame);
        return (struct frame_run){0};
    }
    struct frame_run run =
        resolver_user_frames(&loader->resolver, descent->process, step->address, descent->time);
    for (size_t at = run.count; at-- > 0;)
        descent->stack = stack_tree_extend(tree, descent->stack, run.frames[at]);
    if (run.unnamed)
        descent->stack =
            runtime_work_extend(loader->profile, descent->stack, run.unnamed, descent->thread_work);
    if (run.valid_until < descent->valid_until)
        descent->valid_until = run.valid_until;
    return run;
}

// Goes down one step, which in a very deep stack may stand for a run of callers.
static void descend_caller(struct loader *loader, struct descent *descent,
                           const struct chain_step *step) {
    const struct symbol *run = NULL;
    if (step->address - CALLER_RUNS_START < MADE_UP_LENGTH / 2) {
        struct symbol_query query = {descent->process->pid, step->address, descent->time,
                                     descent->process->since, false};
        run = symbol_table_find(loader->request->symbols, &query).symbol;
    }
    uint64_t callers[RUN_LENGTH];
    size_t count = 0;
    for (char *at = run ? (char *)run->callers : ""; *at && count < RUN_LENGTH;)
        callers[count++] = strtoull(at, &at, 16);
    if (!count)
        descend(loader, descent, step);
    while (count-- > 0)
        descend(loader, descent, &(struct chain_step){.address = callers[count] - 1});
}

// Lists the sample's frames from the root to the leaf.
static void list_steps(struct loader *loader, const struct record *record,
                       struct chain_digest digest) {
    const uint64_t *chain = record->sample.chain;
    vector_reserve(&loader->steps, record->sample.chain_length + 1);
    struct chain_step *step = loader->steps.items;
    for (size_t end = record->sample.chain_length; end > 0;) {
        size_t start = end;
        while (start > 0 && !chain_entry_is_mark(chain[start - 1]))
            start--;
        bool in_kernel =
            start ? chain[start - 1] == (uint64_t)PERF_CONTEXT_KERNEL : sample_is_in_kernel(record);
        for (size_t at = end; at-- > start;) {
            // All but the entry after a mark are return addresses, which lie beyond their call.
            uint64_t address = chain[at] - (at > start);
            digest = chain_digest_extend(digest, address, in_kernel);
            *step++ = (struct chain_step){address, in_kernel, digest};
        }
        end = start ? start - 1 : 0;
    }
    if (step == loader->steps.items)
        *step++ = (struct chain_step){record->sample.ip, sample_is_in_kernel(record), digest};
    loader->steps.count = (size_t)(step - loader->steps.items);
}

// Goes down the first `count` steps, as far as possible by what is known of their beginning.
static struct cached_chain *descend_callers(struct loader *loader, struct descent *descent,
                                            size_t count) {
    const struct chain_step *steps = loader->steps.items;
    struct cached_chain *chain = NULL;
    size_t done = count;
    while (done &&
           !(chain = chain_cache_find(&loader->callers, steps[done - 1].digest, descent->time)))
        done = (done - 1) / CACHED_EVERY * CACHED_EVERY;
    if (chain) {
        descent->stack = chain->stack;
        descent->valid_until = chain->valid_until;
    }
    while (done < count) {
        const struct chain_step *step = &steps[done++];
        descend_caller(loader, descent, step);
        if (done % CACHED_EVERY == 0 || done == count)
            chain = chain_cache_add(&loader->callers,
                                    (struct cached_chain){.digest = step->digest,
                                                          .valid_from = descent->time,
                                                          .valid_until = descent->valid_until,
                                                          .stack = descent->stack});
    }
    return chain;
}

static uint32_t resolve_stack(struct loader *loader, const struct record *record,
                              const char *thread) {
    struct descent descent = {tasks_add_process(&loader->tasks, record->pid), record->time,
                              SYMBOL_FOREVER, EMPTY_STACK, runtime_work_of_thread(thread)};
    struct chain_digest start =
        chain_digest_start(resolver_layout(&loader->resolver, descent.process));
    list_steps(loader, record, chain_digest_extend(start, (uintptr_t)descent.thread_work, false));
    const struct chain_step *leaf = &loader->steps.items[loader->steps.count - 1];
    struct cached_chain *callers = descend_callers(loader, &descent, loader->steps.count - 1);
    if (callers && !leaf->in_kernel && leaf->address - callers->leaf_start < callers->leaf_size)
        return callers->leaf_stack;

    struct frame_run run = descend(loader, &descent, leaf);
    // What is kept of the leaf must hold for as long as its callers do.
    if (callers && run.end > run.start && run.valid_until >= callers->valid_until) {
        callers->valid_from = record->time;
        callers->leaf_start = run.start;
        callers->leaf_size = run.end - run.start;
        callers->leaf_stack = descent.stack;
    }
    return descent.stack;
}

// Whether a stack from another tool's file is complete. Such stacks carry no mark, so one of the
// outermost frames must be a thread's entry function. A stack that starts in the kernel belongs to
// a thread with no user part.
static bool reaches_thread_entry(struct loader *loader, const struct record *record) {
    if (loader->steps.items[0].in_kernel)
        return record->sample.chain_length > 0;
    struct descent descent = {tasks_process(&loader->tasks, record->pid), record->time,
                              SYMBOL_FOREVER, EMPTY_STACK, NULL};
    for (size_t index = 0; index <= FRAMES_BELOW_ENTRY && index < loader->steps.count; index++) {
        descend(loader, &descent, &loader->steps.items[index]);
        const struct profile_frame *frame = profile_leaf(loader->profile, descent.stack);
        if (is_thread_entry(profile_function(loader->profile, frame->function)->name))
            return true;
    }
    return false;
}

static bool is_rooted(struct loader *loader, const struct record *record, uint32_t stack) {
    bool is_marked = chain_is_rooted(record->sample.chain, record->sample.chain_length);
    if (is_marked || !loader->request->files)
        return is_marked;
    struct buffer *known = &loader->rooted_stacks;
    while (known->size <= stack)
        buffer_append_char(known, 0);
    if (!known->bytes[stack])
        known->bytes[stack] = reaches_thread_entry(loader, record) ? 2 : 1;
    return known->bytes[stack] == 2;
}

static void add_sample(struct loader *loader, const struct record *record) {
    struct profile *profile = loader->profile;
    const struct thread *thread = tasks_thread(&loader->tasks, record->tid);
    const char *name = thread && thread->name           ? thread->name
                       : record->tid == RECORD_GONE_TID ? "[exiting thread]"
                                                        : "[unknown thread]";
    uint32_t stack = resolve_stack(loader, record, name);
    if (!profile->entries.count || record->time < profile->first_time)
        profile->first_time = record->time;
    if (record->time > profile->last_time)
        profile->last_time = record->time;
    struct profile_entry one = profile_entry_of_sample(record->sample.period);
    one.thread = profile_add_thread(profile, record->pid, record->tid, name);
    one.stack = stack;
    one.rooted = is_rooted(loader, record, stack);
    uint32_t entry = profile_add_entry(profile, one);
    profile_keep_sample(profile,
                        (struct profile_sample){record->time, record->sample.period, entry});
    if (record->time >= loader->request->bracket_from &&
        record->time <= loader->request->bracket_to)
        profile->bracket_weight += record->sample.period;
}

// When it ends, perf 6.1 and later adds the events' own counts of losses, in records with no time.
// They repeat what the rings reported, and take in a last loss that no ring had room to report.
static void add_loss(struct loader *loader, const struct record *record) {
    uint64_t *rings = &loader->lost_in_rings, *counted = &loader->lost_by_perfs_count;
    uint64_t before = *rings > *counted ? *rings : *counted;
    if (record->type == PERF_RECORD_LOST)
        *rings += record->lost;
    else if (!record->time)
        *counted += record->lost;
    else // the hardware dropped these
        loader->profile->lost += record->lost;
    loader->profile->lost += (*rings > *counted ? *rings : *counted) - before;
}

static void add_record(void *context, const struct record *record) {
    struct loader *loader = context;
    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        if (record->event == loader->request->event && record->time >= loader->request->since)
            add_sample(loader, record);
        break;
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
        add_loss(loader, record);
        break;
    case PERF_RECORD_THROTTLE:
        loader->profile->throttles++;
        break;
    default:
        if (record->type == PERF_RECORD_MMAP2 && loader->request->files)
            local_files_note_mapping(loader->request->files, &record->mmap);
        tasks_apply(&loader->tasks, record);
    }
}

struct error *profile_load(struct profile *profile, const struct load_request *request) {
    if (!profile->texts) // most of them are the names of symbols
        profile->texts = interner_share(symbol_table_texts(request->symbols));
    struct loader loader = {
        .profile = profile,
        .request = request,
        .tasks = {.release_state = resolver_release_state},
        .resolver = {.profile = profile, .symbols = request->symbols, .files = request->files},
    };
    SCOPED(perf_contents_free) struct perf_contents contents = {0};
    bool is_foreign = request->files != NULL;
    struct error *error =
        perf_read(request->fd, is_foreign, &contents, (struct record_sink){add_record, &loader});
    tasks_free(&loader.tasks);
    loader_free(&loader);
    return error || is_foreign || !contents.is_cut_off ? error
                                                       : error_new("malformed", "it is cut off");
}

struct error *profile_load_more(struct profile *profile, const struct load_request *request,
                                struct tasks *tasks, uint64_t *offset, uint64_t size) {
    struct loader loader = {
        .profile = profile,
        .request = request,
        .tasks = *tasks,
        .resolver = {.profile = profile, .symbols = request->symbols},
    };
    loader.tasks.release_state = resolver_release_state;
    struct error *error =
        perf_read_more(request->fd, offset, size, (struct record_sink){add_record, &loader});
    // The resolver's caches hold frames of this profile.
    id_map_each (slot, &loader.tasks.processes) {
        struct process *process = slot->pointer;
        if (process->state)
            resolver_release_state(process->state);
        process->state = NULL;
    }
    *tasks = loader.tasks;
    loader_free(&loader);
    return error;
}
