// Walks one stack. Each frame goes to the first runtime that claims it, or else to the native
// unwinder.
#include "runtime/runtime.h"

#include "unwind/native.h"

// This only ends a walk that damaged memory has sent in a circle.
enum {
    MOST_FRAMES = 1 << 18
};

#define each_instance(instance)                                                                    \
    for (const struct runtime_instance *(instance) = instances; (instance) != instances + count;   \
         (instance)++)

static bool step(const struct runtime_instance *instances, size_t count, struct walk *walk) {
    walk->stack.overrun = false;
    each_instance(each) {
        enum step result =
            each->runtime->step ? each->runtime->step(each->state, walk) : STEP_NOT_MINE;
        if (result != STEP_NOT_MINE)
            return result == STEP_MOVED;
    }
    if (native_step(walk))
        return true;
    each_instance(each) {
        if (each->runtime->bridge_gap && each->runtime->bridge_gap(each->state, walk))
            return true;
    }
    return false;
}

static bool step_and_place(const struct runtime_instance *instances, size_t count,
                           struct walk *walk) {
    uint64_t sp = frame_sp(&walk->frame);
    size_t first = walk->frames.count;
    bool goes_on = step(instances, count, walk);
    for (size_t index = first; index < walk->frames.count; index++)
        walk->frames.items[index].sp = sp;
    return goes_on;
}

// Returns whether a runtime wants another walk.
static bool walk_once(const struct runtime_instance *instances, size_t count, struct walk *walk) {
    walk->frames.count = 0;
    walk->rooted = walk->has_gap = false;
    walk->ending = NULL;
    each_instance(each) {
        if (each->runtime->begin_walk)
            each->runtime->begin_walk(each->state);
    }
    for (unsigned steps = 0; step_and_place(instances, count, walk); steps++) {
        if (walk->frames.count >= MOST_FRAMES || steps >= MOST_FRAMES) {
            walk->ending = "[truncated]";
            break;
        }
    }
    if (walk->frames.count > MOST_FRAMES)
        walk->frames.count = MOST_FRAMES;
    bool again = false;
    each_instance(each) {
        if (each->runtime->end_walk && each->runtime->end_walk(each->state, walk))
            again = true;
    }
    walk->rooted &= !walk->has_gap;
    return again;
}

void runtime_unwind(const struct runtime_instance *instances, size_t count, struct walk *walk) {
    struct frame sampled = walk->frame;
    if (walk_once(instances, count, walk)) {
        walk->frame = sampled;
        walk_once(instances, count, walk);
    }
}
