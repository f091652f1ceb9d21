#include "runtime/dotnet/methods.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/dotnet/csharp_name.h"

// The same id means one thing from the runtime's provider and another from the rundown's.
enum {
    RUNTIME_METHOD_LOAD = 143,
    RUNTIME_METHOD_UNLOAD = 144,
    RUNTIME_MODULE_LOAD = 152,
    RUNTIME_MODULE_UNLOAD = 153,
    RUNTIME_ASSEMBLY_LOAD = 154,
    RUNTIME_ASSEMBLY_UNLOAD = 155,
    RUNDOWN_METHOD = 144,
    RUNDOWN_COMPLETE = 146,
    RUNDOWN_MODULE = 154,
    RUNDOWN_ASSEMBLY = 156,
};

enum {
    FLAG_DYNAMIC = 0x1,
    FLAG_JITTED = 0x8,
    TIER_SHIFT = 7,
    ASSEMBLY_COLLECTIBLE = 0x8,
    MOST_EVENTS = 4 << 20
};

// Another thread may run a method just before the event of its loading is stamped.
#define LOAD_SLACK NS_PER_MILLISECOND

enum happening {
    LOADED,
    PRESENT,
    UNLOADED
};

struct method_event {
    uint64_t start, time, module;
    uint32_t size, name;
    uint16_t flags;
    uint8_t happening;
};

struct reading {
    struct dotnet_methods *methods;
    struct dotnet_trace *trace;
    bool saw_exit, saw_listed_method, saw_precompiled_unload;
};

void dotnet_methods_free(struct dotnet_methods *methods) {
    vector_free(&methods->events);
    id_map_free(&methods->modules);
    interner_free(&methods->names);
    for (size_t index = 0; index < COUNT_OF(methods->parts); index++)
        buffer_free(&methods->parts[index]);
    buffer_free(&methods->name);
}

static struct span take_part(struct cursor *payload, struct buffer *part) {
    part->size = 0;
    nettrace_take_text(payload, part);
    return span_of(buffer_text(part));
}

static void add_method(struct reading *reading, const struct nettrace_event *event,
                       enum happening happening) {
    struct dotnet_methods *methods = reading->methods;
    struct cursor payload = event->payload;
    struct method_event method = {.time = event->time, .happening = (uint8_t)happening};
    cursor_u64(&payload); // the method's id, which is reused like its address
    method.module = cursor_u64(&payload);
    method.start = cursor_u64(&payload);
    method.size = cursor_u32(&payload);
    cursor_u32(&payload); // token
    method.flags = (uint16_t)cursor_u32(&payload);
    struct span type = take_part(&payload, &methods->parts[0]);
    struct span name = take_part(&payload, &methods->parts[1]);
    struct span signature = take_part(&payload, &methods->parts[2]);
    if (payload.failed || !method.size || method.start > INT64_MAX)
        return;
    if (methods->events.count == MOST_EVENTS) {
        reading->trace->file.lost++;
        return;
    }
    // The signature of a dynamic method can hold addresses, which differ from run to run.
    if ((method.flags & FLAG_DYNAMIC) && span_find(signature, "0x"))
        signature.end = signature.start;
    methods->name.size = 0;
    csharp_name_append(&methods->name, type, name, signature);
    method.name = interner_add(&methods->names, methods->name.bytes, methods->name.size);
    vector_push(&methods->events, method);
    reading->trace->method_events++;
    reading->saw_precompiled_unload |= happening == UNLOADED && !(method.flags & FLAG_JITTED);
}

static void add_module(struct reading *reading, struct cursor payload, bool is_unload) {
    struct dotnet_methods *methods = reading->methods;
    uint64_t id = cursor_u64(&payload);
    cursor_take(&payload, 16); // assembly and flags
    const char *name = text_base_name(take_part(&payload, &methods->name).start);
    size_t size = strlen(name) - (text_ends_with(name, ".dll") ? strlen(".dll") : 0);
    if (payload.failed || methods->modules.count >= MOST_EVENTS)
        return;
    reading->saw_exit |= is_unload && strcmp(name, "System.Private.CoreLib.dll") == 0;
    // A collectible assembly's id can go to another, and then it names neither.
    uint64_t entry = interner_add(&methods->names, name, size) + UINT64_C(1);
    uint64_t before = id_map_get(&methods->modules, id);
    if (before && before != entry)
        entry = interner_add_text(&methods->names, "") + UINT64_C(1);
    id_map_set(&methods->modules, id, entry);
}

static bool is_collectible(struct cursor assembly) {
    cursor_take(&assembly, 24); // its id, its domain's and its binding's
    return cursor_u32(&assembly) & ASSEMBLY_COLLECTIBLE;
}

static void add_event(void *context, const struct nettrace_event *event) {
    struct reading *reading = context;
    uint32_t id = event->id;
    if (event->provider == PROVIDER_RUNTIME) {
        if (id == RUNTIME_METHOD_LOAD || id == RUNTIME_METHOD_UNLOAD)
            add_method(reading, event, id == RUNTIME_METHOD_LOAD ? LOADED : UNLOADED);
        else if (id == RUNTIME_MODULE_LOAD || id == RUNTIME_MODULE_UNLOAD)
            add_module(reading, event->payload, id == RUNTIME_MODULE_UNLOAD);
        else if (id == RUNTIME_ASSEMBLY_LOAD || id == RUNTIME_ASSEMBLY_UNLOAD)
            reading->trace->collectibles_changed += is_collectible(event->payload);
    } else if (event->provider == PROVIDER_RUNDOWN) {
        if (id == RUNDOWN_METHOD)
            add_method(reading, event, PRESENT);
        else if (id == RUNDOWN_MODULE)
            add_module(reading, event->payload, false);
        else if (id == RUNDOWN_ASSEMBLY)
            reading->trace->collectibles_held += is_collectible(event->payload);
        reading->saw_listed_method |= id == RUNDOWN_METHOD;
        reading->trace->has_rundown |= id == RUNDOWN_COMPLETE && reading->saw_listed_method;
    }
}

struct error *dotnet_methods_read(struct dotnet_methods *methods, int fd,
                                  struct dotnet_trace *trace) {
    *trace = (struct dotnet_trace){0};
    struct reading reading = {.methods = methods, .trace = trace};
    struct error *error =
        nettrace_read(fd, (struct nettrace_sink){add_event, &reading}, &trace->file);
    if (trace->file.start && (!methods->origin || trace->file.start < methods->origin))
        methods->origin = trace->file.start;
    methods->saw_exit |= reading.saw_exit && !trace->file.lost;
    // An exiting runtime reports its methods as unloaded, the precompiled ones only if asked to.
    trace->has_rundown |= reading.saw_exit && reading.saw_precompiled_unload;
    return error;
}

static int by_address_then_time(const void *untyped_left, const void *untyped_right) {
    const struct method_event *left = untyped_left, *right = untyped_right;
    return left->start != right->start ? COMPARE(left->start, right->start)
           : left->time != right->time ? COMPARE(left->time, right->time)
                                       : COMPARE(left->happening, right->happening);
}

struct lifetime {
    const struct method_event *first;
    uint64_t until;
};

typedef VECTOR(struct lifetime) lifetime_list;

// A load opens a lifetime and an unload closes it. A rundown's time stamps say nothing of when code
// came, and it may list a method whose unloading was stamped a moment earlier.
static void find_lifetimes(const struct dotnet_methods *methods, lifetime_list *lifetimes) {
    vector_each (event, &methods->events) {
        struct lifetime *last = lifetimes->count ? &lifetimes->items[lifetimes->count - 1] : NULL;
        bool goes_on = last && last->first->start == event->start &&
                       last->first->name == event->name &&
                       (last->until == SYMBOL_FOREVER || event->happening == PRESENT);
        if (!goes_on)
            vector_push(lifetimes, (struct lifetime){event, SYMBOL_FOREVER});
        if (event->happening == UNLOADED)
            lifetimes->items[lifetimes->count - 1].until = event->time;
    }
}

// An exiting runtime reports every method as unloaded while its threads still run them. Keeping the
// last at each address is harmless for those that really went, as nothing samples them.
static void undo_final_unloads(lifetime_list *lifetimes) {
    for (size_t index = 0; index < lifetimes->count; index++) {
        struct lifetime *lifetime = &lifetimes->items[index];
        if (index + 1 == lifetimes->count || lifetime[1].first->start != lifetime->first->start)
            lifetime->until = SYMBOL_FOREVER;
    }
}

// Methods that were loaded before the traces have no start time. Among them, the symbol table
// prefers the one added last, so the one that is unloaded first must be added last.
static int longest_lived_first(const void *untyped_left, const void *untyped_right) {
    const struct lifetime *left = untyped_left, *right = untyped_right;
    return left->until != right->until ? COMPARE(right->until, left->until)
                                       : COMPARE(right->first->time, left->first->time);
}

static const char *tier_of(const struct method_event *event) {
    static const char *const tiers[] = {
        "",      "minimal", "optimized",          "tier0",
        "tier1", "osr",     "tier0-instrumented", "tier1-instrumented"};
    return event->flags & FLAG_JITTED ? tiers[event->flags >> TIER_SHIFT & 7] : "ready-to-run";
}

static uint64_t on_host_clock(const struct dotnet_placement *placement, uint64_t time) {
    return time == SYMBOL_FOREVER ? time : time - (uint64_t)placement->clock_offset;
}

void dotnet_methods_send(struct dotnet_methods *methods, const struct dotnet_placement *placement,
                         struct symbol_sink sink) {
    lifetime_list lifetimes = {0};
    vector_sort(&methods->events, by_address_then_time);
    find_lifetimes(methods, &lifetimes);
    if (methods->saw_exit)
        undo_final_unloads(&lifetimes);
    vector_sort(&lifetimes, longest_lived_first);

    vector_each (lifetime, &lifetimes) {
        const struct method_event *event = lifetime->first;
        uint64_t module = id_map_get(&methods->modules, event->module);
        bool was_seen_to_load = event->happening == LOADED;
        struct symbol symbol = {
            .pid = placement->pid,
            .start = event->start,
            .end = event->start + event->size,
            .settled = on_host_clock(placement, was_seen_to_load ? event->time : methods->origin),
            .until = on_host_clock(placement, lifetime->until),
            .kind = SYMBOL_JIT,
            .name = interner_get(&methods->names, event->name),
            .module = module ? interner_get(&methods->names, (uint32_t)(module - 1)) : NULL,
            .tier = tier_of(event),
        };
        symbol.since =
            was_seen_to_load && symbol.settled > LOAD_SLACK ? symbol.settled - LOAD_SLACK : 0;
        if (placement->timeless) {
            symbol.since = 0;
            symbol.settled = INT64_MAX;
            symbol.until = SYMBOL_FOREVER;
        }
        sink.add(sink.context, &symbol);
    }
    vector_free(&lifetimes);
}
