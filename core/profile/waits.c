#include "profile/waits.h"

#include "base/memory.h"
#include "base/text.h"

const char *const WAIT_CLASS_NAMES[] = {
    "other",     "lock",    "sleep", "socket", "disk", "idle", "waiting for a CPU",
    "throttled", "running", NULL};

struct wait_reader wait_reader_of(const struct profile *profile) {
    size_t functions = profile->functions.entries.count, threads = profile->threads.entries.count;
    struct wait_reader reader = {
        .profile = profile,
        .of_function = (const struct wait_rule **)xcalloc(functions, sizeof(void *)),
        .of_thread = (const struct wait_rule **)xcalloc(threads, sizeof(void *)),
        .activities = activities_of(profile)};
    for (uint32_t id = 0; id < functions; id++)
        reader.of_function[id] = wait_rule_of_function(profile_function(profile, id)->name);
    for (uint32_t id = 0; id < threads; id++)
        reader.of_thread[id] = wait_rule_of_thread(profile_thread(profile, id)->name);
    return reader;
}

void wait_reader_free(struct wait_reader *reader) {
    free((void *)reader->of_function);
    free((void *)reader->of_thread);
    activities_free(&reader->activities);
}

static const char *leaf_name(const struct profile *profile, uint32_t stack) {
    return profile_function(profile, profile_leaf(profile, stack)->function)->name;
}

const char *wait_find_mark(const struct profile *profile, uint32_t stack, const char *mark) {
    for (; stack; stack = profile_caller(profile, stack)) {
        enum symbol_kind kind = profile_leaf(profile, stack)->kind;
        if (kind == SYMBOL_MARKER && text_starts_with(leaf_name(profile, stack), mark))
            return leaf_name(profile, stack);
        if (kind != SYMBOL_MARKER && kind != SYMBOL_KERNEL)
            break;
    }
    return NULL;
}

// A marker such as "[blocked in read: socket]" names the system call, and what its file is.
static enum wait_class class_of_call(const char *blocked) {
    static const char mark[] = "[blocked in ";
    if (!blocked || !text_starts_with(blocked, mark))
        return WAIT_OTHER;
    SCOPED(buffer_free) struct buffer call = {0};
    buffer_append(&call, blocked + strlen(mark), strcspn(blocked + strlen(mark), ":]"));
    const struct wait_rule *rule = wait_rule_of_function(buffer_text(&call));
    return rule && rule->place == BELOW_FUNCTION ? rule->class : WAIT_OTHER;
}

static enum wait_class correct_by_file(enum wait_class class, const char *blocked) {
    if (text_ends_with(blocked, ": disk]"))
        return WAIT_DISK;
    if (text_ends_with(blocked, ": socket]") && class != WAIT_IDLE)
        return WAIT_SOCKET;
    bool is_of_file = class == WAIT_SOCKET || class == WAIT_DISK;
    return is_of_file && text_ends_with(blocked, ": pipe]") ? WAIT_OTHER : class;
}

// A stub, or code of a file without symbols.
static bool is_glue(const struct profile *profile, const struct profile_frame *frame) {
    return frame->kind == SYMBOL_STUB ||
           (frame->kind == SYMBOL_UNKNOWN && *profile_function(profile, frame->function)->module);
}

// Classifies a wait by the rules that its frames match, where an outer frame overrides an inner
// one. The result's `caller` is where the search for the function to charge starts.
static struct wait_reading follow_rules(const struct wait_reader *reader,
                                        struct wait_reading reading) {
    const struct profile *profile = reader->profile;
    bool is_marked = wait_find_mark(profile, reading.caller, LOCK_MARK), callee_has_rule = false;
    for (uint32_t stack = reading.caller; stack; stack = profile_caller(profile, stack)) {
        const struct profile_frame *frame = profile_leaf(profile, stack);
        const struct wait_rule *rule = reader->of_function[frame->function];
        if (frame->kind == SYMBOL_KERNEL || (!rule && is_glue(profile, frame)))
            continue;
        if (rule && rule->place == DIRECTLY_IN_FUNCTION &&
            (!callee_has_rule || reading.class == WAIT_LOCK || reading.class == WAIT_DISK))
            rule = NULL;
        callee_has_rule = rule != NULL;
        if (rule && rule->place == DIRECTLY_IN_FUNCTION)
            reading = (struct wait_reading){rule->class, stack};
        else if (rule)
            reading = (struct wait_reading){rule->class, profile_caller(profile, stack)};
        // A lock marker overrides the rules for native code, from which the runtime builds its
        // locks.
        if (is_marked && rule && frame->kind == SYMBOL_NATIVE)
            reading.class = WAIT_LOCK;
    }
    return reading;
}

static bool is_applications(const struct wait_reader *reader, uint32_t stack) {
    return activity_is_own_code(&reader->activities,
                                reader->profile->tree.stacks.items[stack].frame);
}

// Finds the function to charge with a wait. In order of preference, that is the nearest function of
// the application, the nearest managed function, the nearest named function, or the leaf.
static uint32_t find_caller(const struct wait_reader *reader, uint32_t from, uint32_t leaf) {
    const struct profile *profile = reader->profile;
    uint32_t managed = EMPTY_STACK, native = EMPTY_STACK;
    for (uint32_t stack = from; stack; stack = profile_caller(profile, stack)) {
        const struct profile_frame *frame = profile_leaf(profile, stack);
        if (is_applications(reader, stack))
            return stack;
        if (!frame->is_named || frame->kind == SYMBOL_STUB || frame->kind == SYMBOL_KERNEL)
            continue;
        uint32_t *nearest = frame->kind == SYMBOL_NATIVE ? &native : &managed;
        if (!*nearest)
            *nearest = stack;
    }
    if (managed || native)
        return managed ? managed : native;
    while (profile_caller(profile, leaf) && profile_leaf(profile, leaf)->kind == SYMBOL_MARKER)
        leaf = profile_caller(profile, leaf);
    return leaf;
}

static bool is_idle_thread(const struct wait_reader *reader, uint32_t thread,
                           struct wait_reading reading) {
    enum activity activity = reader->activities.of_thread[thread];
    if (reading.class == WAIT_DISK)
        return false;
    if (activity == ACTIVITY_GC || activity == ACTIVITY_JIT)
        return true;
    return reader->of_thread[thread] && !is_applications(reader, reading.caller);
}

struct wait_reading wait_read(const struct wait_reader *reader, const struct profile_entry *entry) {
    const struct profile *profile = reader->profile;
    const char *blocked = wait_find_mark(profile, entry->stack, "[blocked");
    struct wait_reading reading =
        follow_rules(reader, (struct wait_reading){class_of_call(blocked), entry->stack});
    reading.caller = find_caller(reader, reading.caller, entry->stack);
    if (blocked)
        reading.class = correct_by_file(reading.class, blocked);
    if (wait_find_mark(profile, entry->stack, "[waiting for a CPU]"))
        reading.class = WAIT_FOR_CPU;
    else if (wait_find_mark(profile, entry->stack, "[throttled]"))
        reading.class = WAIT_THROTTLED;
    else if (!blocked && profile->measure == MEASURE_WALL)
        reading.class = WAIT_NONE;
    else if (is_idle_thread(reader, entry->thread, reading))
        reading.class = WAIT_IDLE;
    return reading;
}

enum activity wait_activity(const struct wait_reader *reader, const struct profile_entry *entry) {
    const struct activities *activities = &reader->activities;
    struct wait_reading reading = wait_read(reader, entry);
    if (reading.class == WAIT_NONE)
        return activity_of_entry(activities, entry);
    if (reading.class == WAIT_IDLE)
        return ACTIVITY_IDLE;
    if (activity_is_unknown(activities, entry))
        return ACTIVITY_UNKNOWN;
    enum activity activity = activity_of_stack(activities, entry->thread, entry->stack);
    if (activity == ACTIVITY_GC || activity == ACTIVITY_JIT)
        return activity;
    // A wait counts as the runtime's only if no code of the program is on the stack.
    uint32_t caller = reader->profile->tree.stacks.items[reading.caller].frame;
    bool is_program = activities->of_frame[caller] == ACTIVITY_APPLICATION ||
                      profile_frame(reader->profile, caller)->kind != SYMBOL_NATIVE;
    return activity == ACTIVITY_RUNTIME && !is_program ? ACTIVITY_RUNTIME : ACTIVITY_APPLICATION;
}
