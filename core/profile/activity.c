#include "profile/activity.h"

#include "base/memory.h"
#include "profile/pattern.h"
#include "profile/thread_state.h"

const char *activity_name(enum activity activity) {
    static const char *const names[ACTIVITY_COUNT] = {"application", "library", "gc",   "jit",
                                                      "runtime",     "kernel",  "idle", "unknown"};
    return names[activity];
}

static const struct activity_rule *find_own_rule(const struct runtime *runtime,
                                                 enum rule_subject subject, const char *name) {
    for (const struct activity_rule *rule = runtime->activities; rule && rule->pattern; rule++)
        if (rule->subject == subject && pattern_matches(rule->pattern, name))
            return rule;
    return NULL;
}

static const struct activity_rule *find_rule(enum rule_subject subject, const char *name) {
    const struct activity_rule *rule = NULL;
    for (size_t index = 0; RUNTIMES[index] && !rule; index++)
        rule = find_own_rule(RUNTIMES[index], subject, name);
    return rule;
}

runtime_set runtimes_of_module(const char *module) {
    runtime_set found = 0;
    for (size_t index = 0; RUNTIMES[index]; index++)
        if (find_own_rule(RUNTIMES[index], BY_MODULE, module))
            found |= 1U << index;
    return found;
}

static struct activity_rule rule_of_frame(const struct profile *profile,
                                          const struct profile_frame *frame) {
    if (frame->kind == SYMBOL_KERNEL)
        return (struct activity_rule){.activity = ACTIVITY_KERNEL};
    enum owner owner = profile_owner(profile, frame->function);
    if (owner == OWNER_APPLICATION)
        return (struct activity_rule){.activity = ACTIVITY_APPLICATION};
    if (owner != OWNER_UNKNOWN)
        return (struct activity_rule){.activity = ACTIVITY_LIBRARY};
    const struct profile_function *function = profile_function(profile, frame->function);
    const struct activity_rule *rule = find_rule(BY_FUNCTION, function->name);
    if (!rule && *function->module)
        rule = find_rule(BY_MODULE, function->module);
    if (rule)
        return *rule;
    bool is_shared = pattern_matches("*.so", function->module) ||
                     strstr(function->module, ".so.") || strcmp(function->module, "vdso") == 0;
    return (struct activity_rule){.activity = is_shared ? ACTIVITY_LIBRARY : ACTIVITY_APPLICATION};
}

enum activity activity_of_frame(const struct profile *profile, const struct profile_frame *frame) {
    return rule_of_frame(profile, frame).activity;
}

static bool is_generated(const struct profile *profile, const struct profile_frame *frame) {
    if (frame->kind == SYMBOL_UNKNOWN)
        return strcmp(profile_function(profile, frame->function)->name, SYMBOL_UNKNOWN_JIT_CODE) ==
               0;
    return frame->kind != SYMBOL_NATIVE && frame->kind != SYMBOL_KERNEL &&
           frame->kind != SYMBOL_MARKER;
}

// Native code that a runtime calls works for that runtime, until generated code runs again.
static uint8_t follow_call(const struct activities *activities, struct profile_stack stack) {
    const struct profile_frame *frame = profile_frame(activities->profile, stack.frame);
    uint8_t outer = activities->of_stack[stack.caller], own = activities->of_frame[stack.frame];
    if (frame->kind == SYMBOL_KERNEL || frame->kind == SYMBOL_MARKER ||
        (frame->kind == SYMBOL_INLINED && outer == ACTIVITY_GC))
        return outer;
    if (frame->kind == SYMBOL_STUB && own == ACTIVITY_APPLICATION && outer == ACTIVITY_LIBRARY)
        return outer;
    if (own == ACTIVITY_GC || own == ACTIVITY_JIT || is_generated(activities->profile, frame))
        return own;
    return outer == ACTIVITY_APPLICATION || outer == ACTIVITY_LIBRARY ? own : outer;
}

struct activities activities_of(const struct profile *profile) {
    struct activities all = {.profile = profile,
                             .of_frame = xcalloc(profile->frames.entries.count, 1),
                             .of_stack = xcalloc(profile->tree.stacks.count, 1),
                             .of_thread = xcalloc(profile->threads.entries.count, 1)};
    for (uint32_t id = 0; id < profile->frames.entries.count; id++) {
        struct activity_rule rule = rule_of_frame(profile, profile_frame(profile, id));
        all.of_frame[id] = (uint8_t)rule.activity;
        all.runtime_may_be_gc |= rule.may_be_gc;
    }
    for (uint32_t id = 1; id < profile->tree.stacks.count; id++)
        all.of_stack[id] = follow_call(&all, profile->tree.stacks.items[id]);
    for (uint32_t id = 0; id < profile->threads.entries.count; id++) {
        const struct activity_rule *rule = find_rule(BY_THREAD, profile_thread(profile, id)->name);
        all.of_thread[id] = (uint8_t)(rule ? rule->activity : ACTIVITY_APPLICATION);
    }
    return all;
}

void activities_free(struct activities *activities) {
    free(activities->of_frame);
    free(activities->of_stack);
    free(activities->of_thread);
}

bool activity_is_own_code(const struct activities *activities, uint32_t id) {
    const struct profile_frame *frame = profile_frame(activities->profile, id);
    return frame->is_named && frame->kind != SYMBOL_STUB &&
           activities->of_frame[id] == ACTIVITY_APPLICATION;
}

enum activity activity_of_stack(const struct activities *activities, uint32_t thread,
                                uint32_t stack) {
    if (activities->of_thread[thread] != ACTIVITY_APPLICATION)
        return activities->of_thread[thread];
    return activities->of_stack[stack];
}

bool activity_is_unknown(const struct activities *activities, const struct profile_entry *entry) {
    const struct profile *profile = activities->profile;
    for (uint32_t stack = entry->stack; stack; stack = profile_caller(profile, stack)) {
        enum symbol_kind kind = profile_leaf(profile, stack)->kind;
        if (kind != SYMBOL_MARKER && kind != SYMBOL_KERNEL)
            return false;
    }
    return activities->of_thread[entry->thread] == ACTIVITY_APPLICATION;
}

enum activity activity_of_entry(const struct activities *activities,
                                const struct profile_entry *entry) {
    const struct profile *profile = activities->profile;
    if (profile_leaf(profile, profile_without_state(profile, entry->stack))->kind == SYMBOL_KERNEL)
        return ACTIVITY_KERNEL;
    if (activity_is_unknown(activities, entry))
        return ACTIVITY_UNKNOWN;
    return activity_of_stack(activities, entry->thread, entry->stack);
}
