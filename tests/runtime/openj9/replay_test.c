// The frames that tests/workloads/Recorded.java must have, in a recording from a real OpenJ9.
#include "recording.h"

#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "runtime/openj9/frames.h"

static const char SOURCE[] = "tests/workloads/Recorded.java";
static const char UNKNOWN[] = "[unknown interpreted method]";

static const char *recording_path = J9_RECORDING;

// Each call is "METHOD KIND", from the root.
#define ROOT "run() interpreted"
static const char *const COMPILED[] = {ROOT,
                                       "compiledLoop(long) jit",
                                       "inlinedOuter(long) inlined",
                                       "inlinedInner(long) inlined",
                                       "compiledLeaf(long) jit",
                                       NULL};
static const char *const INTERPRETED[] = {ROOT, "interpretedLoop(long, long) interpreted",
                                          "interpretedLocked(int, long) interpreted",
                                          "interpretedLeaf(long) interpreted", NULL};
static const char *const MIXED[] = {ROOT,
                                    "interpretedMixer(long, long) interpreted",
                                    "compiledFirst(long) jit",
                                    "inlinedBetween(long) inlined",
                                    "interpretedBetween(Object, long) interpreted",
                                    "compiledLast(long) jit",
                                    NULL};
static const char *const NATIVE[] = {ROOT,
                                     "compiledCallOut(long, long) jit",
                                     "nativeCallBack(long) native",
                                     "interpretedCallback(long) interpreted",
                                     "nativeSpin(long) native",
                                     NULL};
static const char *const WRAPPER[] = {ROOT, "interpretedCallOut(long, long) interpreted",
                                      "compiledWrapper(long) native", NULL};
static const char *const ALLOCATING[] = {ROOT, "compiledAllocate() jit", NULL};

enum {
    MOST_CALLS = 8
};

struct scene {
    const char *thread;
    const char *const *calls;
    size_t fewest; // the thread is always in so many of them

    struct j9_recording *recording;
    bool has_snapshots;
    unsigned samples, wrong;
    unsigned whole[MOST_CALLS + 1]; // rooted stacks with every name, by their depth
    unsigned leaves_only, leaves_with_lines;
    unsigned in_prologue, at_return, in_collector;
};

static size_t count_calls(const struct scene *scene) {
    size_t count = 0;
    while (scene->calls[count])
        count++;
    return count;
}

// The first line of the source with a method's name declares it, and the last one calls it.
static uint32_t find_line(const char *call, bool is_last) {
    char wanted[64], line[256];
    (void)snprintf(wanted, sizeof wanted, " %.*s(", (int)strcspn(call, "("), call);
    FILE *source = fopen(SOURCE, "re");
    assert_non_null(source);
    uint32_t found = 0;
    for (uint32_t number = 1; fgets(line, sizeof line, source); number++)
        if (strstr(line, wanted) && (is_last || !found))
            found = number;
    (void)fclose(source);
    return found;
}

static bool is_call(const struct symbol *label, const char *call) {
    bool is_native = label->tier && strcmp(label->tier, "native") == 0;
    char found[256], wanted[256];
    (void)snprintf(found, sizeof found, "%s %s", label->name,
                   is_native ? "native" : symbol_kind_name(label->kind));
    (void)snprintf(wanted, sizeof wanted, "Recorded.%s", call);
    return strcmp(found, wanted) == 0 && label->file && strcmp(label->file, "Recorded.java") == 0;
}

// A caller is at the line of its call. No method that can be a leaf has more than two lines. Only a
// snapshot has the place at which the interpreter called the newest compiled code.
static bool has_right_line(const struct scene *scene, const struct symbol *label,
                           const char *const *call, bool is_leaf) {
    if (!scene->has_snapshots && label->kind == SYMBOL_INTERPRETED && !label->line)
        return true;
    if (strstr(*call, " native"))
        return label->line == 0;
    if (!is_leaf)
        return label->line == find_line(call[1], true);
    return label->line == 0 || label->line - find_line(*call, false) - 1 < 2;
}

// What the walker has found, from the root. The VM's own code on top of it is left out.
struct java_stack {
    const struct symbol *labels[MOST_CALLS];
    size_t depth;
    bool is_in_vm;
};

static bool take_java_stack(const struct walk *walk, struct java_stack *stack) {
    for (size_t index = walk->frames.count; index-- > 0;) {
        const struct symbol *label = walk->frames.items[index].label;
        if (!label || label->kind == SYMBOL_STUB || label->kind == SYMBOL_MARKER)
            stack->is_in_vm = true;
        else if (stack->is_in_vm || stack->depth == MOST_CALLS)
            return false;
        else
            stack->labels[stack->depth++] = label;
    }
    return true;
}

// With a snapshot, only a method that is just being entered or left may lack its name.
static bool check_rooted(struct scene *scene, const struct java_stack *stack) {
    if (!stack->depth || stack->depth < scene->fewest || stack->depth > count_calls(scene))
        return false;
    bool is_whole = true;
    for (size_t index = 0; index < stack->depth; index++) {
        const struct symbol *label = stack->labels[index];
        const char *const *call = &scene->calls[index];
        bool is_leaf = index == stack->depth - 1;
        if (strcmp(label->name, UNKNOWN) == 0 && !strstr(*call, " jit") &&
            (!scene->has_snapshots || is_leaf)) {
            is_whole = false;
        } else if (!is_call(label, *call) || !has_right_line(scene, label, call, is_leaf) ||
                   (is_leaf && label->kind == SYMBOL_INLINED && !stack->is_in_vm)) {
            return false;
        }
    }
    scene->whole[stack->depth] += is_whole;
    scene->leaves_with_lines += stack->labels[stack->depth - 1]->line != 0;
    return true;
}

// The callers are marked as missing, and a name is that of a method which can be running.
static bool check_leaf_only(struct scene *scene, const struct java_stack *stack,
                            const struct walk *walk) {
    if (!walk->has_gap || !walk->ending || stack->depth > 1)
        return false;
    if (!stack->depth || strcmp(stack->labels[0]->name, UNKNOWN) == 0)
        return true;
    scene->leaves_only++;
    for (const char *const *call = scene->calls + scene->fewest - 1; *call; call++)
        if (is_call(stack->labels[0], *call))
            return has_right_line(scene, stack->labels[0], call, true);
    return false;
}

// Where a compiled method has no frame, its caller is easily taken for it. Before a method makes
// its frame, it may load an argument, and compares the stack pointer with the thread's limit.
static bool check_compiled_leaf(struct scene *scene, const struct j9_sample *sample,
                                const struct java_stack *stack) {
    static const uint8_t compare[] = {0x48, 0x3b, 0x65, 0x50}, subtract[] = {0x48, 0x83, 0xec};
    const struct symbol *leaf = stack->labels[stack->depth - 1];
    uint8_t code[9];
    if (stack->is_in_vm || sample->place != J9_IN_CODE_CACHE ||
        !remote_read(&scene->recording->memory, frame_pc(&sample->sampled), code, sizeof code))
        return true;
    bool enters = memmem(code, sizeof code, compare, sizeof compare) ||
                  memcmp(code, subtract, sizeof subtract) == 0;
    bool returns = code[0] == 0xc3;
    scene->in_prologue += enters;
    scene->at_return += returns;
    if (stack->depth > scene->fewest || scene->calls != COMPILED)
        return leaf->kind == SYMBOL_JIT || strstr(scene->calls[stack->depth - 1], " native");
    // That loop is never entered or left.
    return !enters && !returns && leaf->includes &&
           strstr(leaf->includes, "Recorded.inlinedOuter(long)") &&
           strstr(leaf->includes, "Recorded.inlinedInner(long)");
}

static void report(const struct j9_sample *sample, const struct walk *walk, const char *file) {
    print_error("The workload has no such stack (%s, pc %llx in %s, place %d, %s):\n",
                sample->thread, (unsigned long long)frame_pc(&sample->sampled), file, sample->place,
                walk->ending ? walk->ending : "no marker");
    for (size_t index = walk->frames.count; index-- > 0;) {
        const struct symbol *label = walk->frames.items[index].label;
        if (label)
            print_error("  %s %s, line %u\n", label->name, symbol_kind_name(label->kind),
                        label->line);
    }
}

static void check(void *context, const struct j9_sample *sample, const struct walk *walk) {
    struct scene *scene = context;
    if (strcmp(sample->thread, scene->thread) != 0)
        return;
    const struct j9_region *region =
        j9_recording_region(scene->recording, frame_pc(&sample->sampled));
    assert_non_null(region);
    scene->samples++;
    scene->in_collector += text_starts_with(region->file, "libj9gc");
    struct java_stack stack = {0};
    bool holds = take_java_stack(walk, &stack);
    if (walk->rooted)
        holds = holds && !walk->ending && !walk->has_gap && check_rooted(scene, &stack) &&
                check_compiled_leaf(scene, sample, &stack);
    else
        holds = holds && !scene->has_snapshots && check_leaf_only(scene, &stack, walk);
    scene->wrong += !holds;
    if (!holds)
        report(sample, walk, region->file);
}

enum copy {
    BY_PERF,
    BY_COPIER
};

static struct scene replay(const char *thread, const char *const *calls, size_t fewest,
                           enum copy copy) {
    struct j9_recording recording = j9_recording_load(recording_path);
    struct scene scene = {thread, calls, fewest, &recording, .has_snapshots = copy == BY_COPIER};
    j9_recording_replay(&recording, scene.has_snapshots, check, &scene);
    j9_recording_free(&recording);
    scene.recording = NULL;
    assert_true(scene.samples > 0);
    assert_int_equal(scene.wrong, 0);
    return scene;
}

TEST(compiled_code_has_its_inlined_callers) {
    for (enum copy copy = BY_PERF; copy <= BY_COPIER; copy++) {
        struct scene scene = replay("compiled", COMPILED, 2, copy);
        assert_true(scene.whole[2] > 0 && scene.whole[5] > 0);
    }
}

TEST(a_leaf_in_its_prologue_or_at_its_return_has_its_caller) {
    struct scene compiled = replay("compiled", COMPILED, 2, BY_COPIER);
    struct scene mixed = replay("mixed", MIXED, 2, BY_COPIER);
    assert_true(compiled.in_prologue + mixed.in_prologue > 0);
    assert_true(compiled.at_return + mixed.at_return > 0);
}

TEST(interpreted_frames_are_exact) {
    struct scene scene = replay("interp-stays", INTERPRETED, 4, BY_COPIER);
    assert_int_equal(scene.whole[4], scene.samples);
    assert_true(scene.leaves_with_lines > 0);
    scene = replay("interp", INTERPRETED, 2, BY_COPIER);
    assert_true(scene.whole[2] > 0 && scene.whole[3] > 0 && scene.whole[4] > 0);
}

TEST(the_interpreter_and_compiled_code_call_each_other) {
    struct scene scene = replay("mixed-stays", MIXED, 6, BY_COPIER);
    assert_int_equal(scene.whole[6], scene.samples);
    scene = replay("mixed", MIXED, 2, BY_COPIER);
    assert_true(scene.whole[2] > 0 && scene.whole[5] > 0);
}

TEST(native_methods_and_their_callbacks_are_exact) {
    struct scene scene = replay("native-stays", NATIVE, 5, BY_COPIER);
    assert_int_equal(scene.whole[5], scene.samples);
    scene = replay("native", NATIVE, 2, BY_COPIER);
    assert_true(scene.whole[3] > 0 && scene.whole[5] > 0);
}

TEST(a_native_method_and_its_compiled_wrapper_are_one_frame) {
    assert_true(replay("wrapper", WRAPPER, 2, BY_COPIER).whole[3] > 0);
}

TEST(the_collector_has_its_compiled_caller) {
    struct scene scene = replay("allocating", ALLOCATING, 2, BY_COPIER);
    assert_int_equal(scene.whole[2], scene.samples);
    assert_true(scene.in_collector > 0);
}

TEST(without_snapshots_compiled_code_has_its_interpreted_callers) {
    assert_true(replay("mixed-stays", MIXED, 6, BY_PERF).whole[6] > 0);
}

TEST(without_snapshots_the_interpreter_has_its_leaf_and_a_gap) {
    assert_true(replay("interp-stays", INTERPRETED, 4, BY_PERF).leaves_only > 0);
}

TEST(without_snapshots_no_frame_is_wrong) {
    replay("interp", INTERPRETED, 2, BY_PERF);
    replay("mixed", MIXED, 2, BY_PERF);
    replay("native", NATIVE, 2, BY_PERF);
    replay("native-stays", NATIVE, 5, BY_PERF);
    replay("wrapper", WRAPPER, 2, BY_PERF);
    replay("allocating", ALLOCATING, 2, BY_PERF);
}

// The method was known from time 10, classes were unloaded at 30, and the body was read at 40.
static const char *name_of_late_body(uint64_t sampled_at, const char *inlined) {
    struct j9_vm vm = {.classes.since = 30, .code.since = 30};
    struct j9_method method = {.sighting.first_read = 10};
    struct symbol label = {.kind = SYMBOL_JIT, .name = "Host.run()", .includes = inlined};
    struct j9_body body = {.method = &method, .inclusive_label = &label, .sighting.first_read = 40};
    struct walk walk = {.time = sampled_at};
    j9_add_running_body(&(struct j9_walk){.vm = &vm, .walk = &walk}, &body);
    const char *name = walk.frames.items[0].label->name;
    vector_free(&walk.frames);
    return name;
}

TEST(inlined_methods_are_not_named_across_an_unloading) {
    assert_string_equal(name_of_late_body(20, "Plugin.call()"), "[ambiguous]");
    assert_string_equal(name_of_late_body(35, "Plugin.call()"), "Host.run()");
    assert_string_equal(name_of_late_body(20, NULL), "Host.run()");
}

// An argument names another recording, such as a much longer one.
int main(int argc, char **argv) {
    if (argc > 1)
        recording_path = argv[1];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compiled_code_has_its_inlined_callers),
        cmocka_unit_test(a_leaf_in_its_prologue_or_at_its_return_has_its_caller),
        cmocka_unit_test(inlined_methods_are_not_named_across_an_unloading),
        cmocka_unit_test(interpreted_frames_are_exact),
        cmocka_unit_test(the_interpreter_and_compiled_code_call_each_other),
        cmocka_unit_test(native_methods_and_their_callbacks_are_exact),
        cmocka_unit_test(a_native_method_and_its_compiled_wrapper_are_one_frame),
        cmocka_unit_test(the_collector_has_its_compiled_caller),
        cmocka_unit_test(without_snapshots_compiled_code_has_its_interpreted_callers),
        cmocka_unit_test(without_snapshots_the_interpreter_has_its_leaf_and_a_gap),
        cmocka_unit_test(without_snapshots_no_frame_is_wrong)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
