#include "profile/resolver.h"

#include "base/memory.h"
#include "profile/runtime_work.h"
#include "runtime/runtime.h"
#include "symbols/inlining.h"
#include "symbols/namer.h"

// A full cache starts afresh. Answers that were replaced still take room.
#define MOST_ANSWERS 12000
#define MOST_ANSWER_BYTES (4U << 20)

struct answer {
    struct frame_run run;
    uint64_t valid_from;
    uint64_t generation; // of the process's mappings
};

struct frame_cache {
    struct arena arena;
    struct id_map by_address; // answers
    uint64_t layout, layout_generation;
};

static void forget(struct frame_cache *cache) {
    arena_free(&cache->arena);
    id_map_free(&cache->by_address);
}

void resolver_free(struct resolver *resolver) {
    id_map_free(&resolver->kernel_frames);
    free(resolver->symbol_frames);
    buffer_free(&resolver->label);
    buffer_free(&resolver->module);
}

void resolver_release_state(void *state) {
    forget(state);
    free(state);
}

uint32_t resolver_kernel_frame(struct resolver *resolver, uint64_t address) {
    static const struct symbol unknown = {
        .kind = SYMBOL_KERNEL, .name = "[unknown kernel]", .module = "kernel"};
    uint64_t known = id_map_get(&resolver->kernel_frames, address);
    if (known)
        return (uint32_t)(known - 1);
    struct symbol_query query = {.pid = SYMBOL_KERNEL_PID, .address = address};
    const struct symbol *symbol = symbol_table_find(resolver->symbols, &query).symbol;
    struct symbol local;
    if (resolver->files && local_files_name_kernel(resolver->files, address, &local))
        symbol = &local;
    uint32_t frame = profile_add_frame(resolver->profile, symbol ? symbol : &unknown);
    id_map_set(&resolver->kernel_frames, address, (uint64_t)frame + 1);
    return frame;
}

static uint32_t unnamed_frame(struct resolver *resolver, uint32_t pid,
                              const struct mapping *mapping, uint64_t address) {
    struct symbol frame = {.kind = SYMBOL_UNKNOWN, .name = "[unknown]"};
    if (mapping && mapping_path_is_anonymous(mapping->path)) {
        frame.name = SYMBOL_UNKNOWN_JIT_CODE;
    } else if (mapping && runtimes_of_code_heap(mapping->path)) {
        // A process that was not traced, such as a child, has methods there that nobody knows.
        bool is_stub = resolver->profile->knows_all_methods &&
                       symbol_table_has_jit_code(resolver->symbols, pid);
        frame.kind = is_stub ? SYMBOL_STUB : SYMBOL_UNKNOWN;
        frame.name = is_stub ? "[stub]" : SYMBOL_UNKNOWN_JIT_CODE;
    } else if (mapping) {
        resolver->module.size = resolver->label.size = 0;
        module_name_append(&resolver->module, mapping->path);
        frame.module = buffer_text(&resolver->module);
        unnamed_code_label_append(&resolver->label, frame.module,
                                  address - mapping->start + mapping->offset);
        frame.name = buffer_text(&resolver->label);
    }
    return profile_add_frame(resolver->profile, &frame);
}

struct naming {
    struct profile *profile;
    uint32_t *frame;
};

static void take_name(void *context, const struct symbol *symbol) {
    const struct naming *naming = context;
    *naming->frame = profile_add_frame(naming->profile, symbol);
}

static struct answer look_up_in_file(struct resolver *resolver, const struct process *process,
                                     const struct mapping *mapping, struct elf_image *image,
                                     uint64_t address, struct arena *arena) {
    struct naming naming = {resolver->profile, arena_allocate(arena, sizeof(uint32_t))};
    *naming.frame = UINT32_MAX;
    namer_describe(&(struct elf_site){.address = address,
                                      .file_offset = address - mapping->start + mapping->offset,
                                      .image = image,
                                      .path = mapping->path},
                   (struct symbol_sink){take_name, &naming});
    if (*naming.frame == UINT32_MAX)
        *naming.frame = unnamed_frame(resolver, process->pid, mapping, address);
    return (struct answer){{naming.frame, 1, SYMBOL_FOREVER, 0, 0, NULL}, 0, process->generation};
}

static uint32_t named_frame(struct resolver *resolver, const struct symbol_match *match) {
    if (!resolver->symbol_frames)
        resolver->symbol_frames = xcalloc(symbol_table_count(resolver->symbols), sizeof(uint32_t));
    uint32_t *known = &resolver->symbol_frames[match->number];
    if (!*known)
        *known = profile_add_frame(resolver->profile, match->symbol) + 1;
    return *known - 1;
}

// A forked child has the code that its parent had generated, until it names other code there.
static struct symbol_match find_own_or_inherited(struct resolver *resolver,
                                                 const struct process *process,
                                                 struct symbol_query query) {
    struct symbol_match own = symbol_table_find(resolver->symbols, &query);
    for (size_t index = 0; !own.symbol && !query.in_elf && index < ANCESTORS_KEPT; index++) {
        const struct ancestor *ancestor = &process->ancestors[index];
        if (!ancestor->pid)
            break;
        query.pid = ancestor->pid;
        query.not_before = ancestor->since;
        query.time = ancestor->fork ? ancestor->fork : query.time;
        struct symbol_match inherited = symbol_table_find(resolver->symbols, &query);
        own.symbol = inherited.symbol;
        own.number = inherited.number;
        own.rival = inherited.rival;
        own.start = own.end = 0;
        if (!ancestor->fork && inherited.valid_until < own.valid_until)
            own.valid_until = inherited.valid_until;
    }
    return own;
}

static struct answer look_up(struct resolver *resolver, const struct process *process,
                             uint64_t address, uint64_t time, struct arena *arena) {
    static const struct symbol ambiguous = {.kind = SYMBOL_UNKNOWN, .name = "[ambiguous]"};
    const struct mapping *mapping = process_mapping(process, address);
    bool in_elf = mapping && mapping->is_elf;
    if (in_elf && resolver->files) {
        struct elf_image *image = local_files_image(resolver->files, mapping->path);
        if (image)
            return look_up_in_file(resolver, process, mapping, image, address, arena);
        in_elf = false; // it may be a JIT's code cache, mapped from a file
    }
    struct symbol_query query = {
        .pid = process->pid,
        .address = address,
        .time = time,
        .not_before = in_elf ? process_mapped_since(process, mapping) : process->since,
        .in_elf = in_elf,
    };
    struct symbol_match match = find_own_or_inherited(resolver, process, query);
    const struct symbol *symbol = match.rival ? &ambiguous : match.symbol;
    const struct inlined_call *call =
        symbol ? inlining_find(symbol->inlining, address - symbol->start) : NULL;
    size_t count = 0;
    uint32_t *frames = arena_allocate(arena, (call ? call->depth + 1 : 1) * sizeof *frames);
    for (; call; call = inlining_caller(symbol->inlining, call)) {
        struct symbol inlined = {.kind = SYMBOL_INLINED, .name = call->name};
        frames[count++] = profile_add_frame(resolver->profile, &inlined);
    }
    const struct symbol *unnamed = NULL;
    if (match.rival)
        frames[count++] = profile_add_frame(resolver->profile, symbol);
    else if (symbol && runtime_work_may_be(symbol))
        unnamed = memcpy(arena_allocate(arena, sizeof *symbol), symbol, sizeof *symbol);
    else if (symbol)
        frames[count++] = named_frame(resolver, &match);
    else
        frames[count++] = unnamed_frame(resolver, process->pid, mapping, address);
    struct frame_run run = {frames, count, match.valid_until, 0, 0, unnamed};
    if (symbol && !symbol->inlining && mapping) {
        run.start = match.start > mapping->start ? match.start : mapping->start;
        run.end = match.end < mapping->end ? match.end : mapping->end;
    }
    return (struct answer){.run = run, .valid_from = time, .generation = process->generation};
}

static struct frame_cache *cache_of(struct process *process) {
    if (!process->state)
        process->state = xcalloc(1, sizeof(struct frame_cache));
    return process->state;
}

uint64_t resolver_layout(struct resolver *resolver, struct process *process) {
    struct frame_cache *cache = cache_of(process);
    if (!cache->layout || cache->layout_generation != process->generation)
        cache->layout = ++resolver->layouts;
    cache->layout_generation = process->generation;
    return cache->layout;
}

struct frame_run resolver_user_frames(struct resolver *resolver, struct process *process,
                                      uint64_t address, uint64_t time) {
    struct frame_cache *cache = cache_of(process);
    if (cache->arena.total > MOST_ANSWER_BYTES)
        forget(cache);
    struct answer *answer = id_map_get_pointer(&cache->by_address, address);
    if (!answer) {
        if (cache->by_address.count >= MOST_ANSWERS)
            forget(cache);
        answer = arena_allocate(&cache->arena, sizeof *answer);
        id_map_set_pointer(&cache->by_address, address, answer);
    }
    if (answer->generation != process->generation || time < answer->valid_from ||
        time >= answer->run.valid_until)
        *answer = look_up(resolver, process, address, time, &cache->arena);
    return answer->run;
}
