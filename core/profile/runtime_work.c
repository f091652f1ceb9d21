#include "profile/runtime_work.h"

#include "base/memory.h"
#include "base/text.h"
#include "profile/pattern.h"

enum {
    MOST_CALLERS = 64
};

static const struct work_rule *find_rule(const struct unnamed_work *work, enum rule_subject subject,
                                         const char *name) {
    for (const struct work_rule *rule = work ? work->rules : NULL; rule && rule->pattern; rule++)
        if (rule->subject == subject && pattern_matches(rule->pattern, name))
            return rule;
    return NULL;
}

// The capture gave the functions of a runtime's own file the runtime's name as their tier.
static bool is_own(const struct runtime *runtime, const struct symbol *code) {
    return runtime->unnamed_work && code->tier && strcmp(code->tier, runtime->name) == 0;
}

static const struct runtime *claimant(const struct symbol *code) {
    if (code->kind != SYMBOL_UNKNOWN || !code->module)
        return NULL;
    for (const struct runtime *const *each = RUNTIMES; *each; each++)
        if (is_own(*each, code) || find_rule((*each)->unnamed_work, BY_MODULE, code->module))
            return *each;
    return NULL;
}

bool runtime_work_may_be(const struct symbol *symbol) {
    return claimant(symbol) != NULL;
}

const struct work_rule *runtime_work_of_thread(const char *name) {
    const struct work_rule *rule = NULL;
    for (const struct runtime *const *each = RUNTIMES; *each && !rule; each++)
        rule = find_rule((*each)->unnamed_work, BY_THREAD, name);
    return rule;
}

static const struct work_rule *last_rule(const struct unnamed_work *work) {
    const struct work_rule *rule = work->rules;
    while (rule->pattern)
        rule++;
    return rule;
}

// What the callers of a frame show.
struct evidence {
    const struct work_rule *rule; // the first that matches
    const char *caller;           // the nearest managed function that no rule names, or NULL
    const struct profile_function *outer; // the nearest frame of work, or NULL
};

static void consider(struct evidence *evidence, const struct work_rule *rule) {
    if (rule && rule < evidence->rule)
        evidence->rule = rule;
}

static struct evidence read_callers(const struct profile *profile, uint32_t stack,
                                    const struct unnamed_work *work, const char *prefix) {
    struct evidence evidence = {.rule = last_rule(work)};
    for (size_t count = 0; stack && count < MOST_CALLERS; count++) {
        const struct profile_frame *frame = profile_leaf(profile, stack);
        const struct profile_function *function = profile_function(profile, frame->function);
        const struct work_rule *rule = find_rule(work, BY_FUNCTION, function->name);
        bool is_generated = frame->kind == SYMBOL_JIT || frame->kind == SYMBOL_INLINED;
        if (is_generated && !rule) {
            evidence.caller = function->name;
            break;
        }
        // A gap, or generated code with no name, may hide the true caller.
        if (!*function->module && !rule && frame->kind != SYMBOL_STUB)
            break;
        consider(&evidence, rule);
        consider(&evidence, find_rule(work, BY_MODULE, function->module));
        if (!evidence.outer && text_starts_with(function->name, prefix))
            evidence.outer = function;
        stack = profile_caller(profile, stack);
    }
    return evidence;
}

uint32_t runtime_work_extend(struct profile *profile, uint32_t stack, const struct symbol *code,
                             const struct work_rule *of_thread) {
    const struct runtime *runtime = claimant(code);
    const struct unnamed_work *work = runtime->unnamed_work;
    SCOPED(buffer_free) struct buffer name = {0};
    buffer_printf(&name, "[%s ", work->title);
    struct evidence evidence = read_callers(profile, stack, work, buffer_text(&name));
    if (!is_own(runtime, code) && !evidence.outer)
        return stack_tree_extend(&profile->tree, stack, profile_add_frame(profile, code));

    consider(&evidence, find_rule(work, BY_MODULE, code->module));
    const struct work_rule *rule = of_thread ? of_thread : evidence.rule;
    const struct profile_function *outer = evidence.outer;
    // Work of a known kind stays so, as when a compiler calls back into its runtime.
    if (outer && !text_starts_with(outer->name + name.size, last_rule(work)->work)) {
        buffer_append_text(&name, outer->name + name.size);
    } else {
        buffer_append_text(&name, rule->work);
        if (rule->names_caller && evidence.caller)
            buffer_printf(&name, " under %s", evidence.caller);
        buffer_append_char(&name, ']');
    }
    struct symbol group = {.kind = SYMBOL_UNKNOWN,
                           .name = buffer_text(&name),
                           .module = outer ? outer->module : code->module};
    uint32_t frame = profile_add_frame(profile, &group);
    if (stack && profile->tree.stacks.items[stack].frame == frame)
        return stack;
    return stack_tree_extend(&profile->tree, stack, frame);
}
