#include "runtime/python/weave.h"

#include "base/text.h"
#include "runtime/labels.h"

static const struct symbol COLLECTING = {
    .kind = SYMBOL_STUB, .name = PY_COLLECTING, .module = SYMBOL_VM_STUBS};

static void take_natives(struct py_weaver *weaver, const struct runtime_process *process,
                         const struct walk *walk) {
    weaver->natives.count = 0;
    for (size_t index = 0; index < walk->frames.count; index++) {
        struct py_native native = {.frame = walk->frames.items[index]};
        native.frame.address -= index > 0;
        struct code_region region;
        if (!native.frame.label && walk->find_code(walk->context, native.frame.address, &region)) {
            native.is_generated = !region.image;
            native.is_greenlet = text_starts_with(text_base_name(region.path), "_greenlet.");
            if (region.image == process->image)
                native.role = py_role_at(weaver->roles, process,
                                         native.frame.address - process->bias, &native.frame.label);
        }
        vector_push(&weaver->natives, native);
    }
}

// Matches each run to the native frame that contains its `place`. Returns how many runs were
// matched, counting from the newest.
static size_t place_by_address(struct py_weaver *weaver, const struct py_frames *frames) {
    size_t placed = 0;
    for (size_t index = 0; index + 1 < weaver->natives.count && placed < frames->runs.count;
         index++) {
        struct py_native *native = &weaver->natives.items[index];
        const struct py_run *run = &frames->runs.items[placed];
        if (run->place >= native->frame.sp && run->place < native[1].frame.sp &&
            native->role != PY_FOREIGN) {
            native->run = run;
            placed++;
        }
    }
    return placed;
}

// Matches runs to native frames in order, for versions up to 3.10, where each call of the loop runs
// one frame. In a stripped file, the loop's cold part has no name, and is recognised by its caller.
static size_t place_by_count(struct py_weaver *weaver, const struct py_frames *frames,
                             bool is_rooted) {
    size_t loops = 0, placed = 0;
    for (size_t index = 0; index + 1 < weaver->natives.count; index++) {
        struct py_native *native = &weaver->natives.items[index];
        uint64_t caller = native[1].frame.address;
        if (native->role == PY_LOOP)
            id_map_set(&weaver->loop_callers, caller, true);
        else if (native->role == PY_PLUMBING && id_map_get(&weaver->loop_callers, caller))
            native->role = PY_LOOP;
        loops += native->role == PY_LOOP;
    }
    // The newest call may not have linked its frame yet.
    bool skips = !frames->is_cut && loops == frames->runs.count + 1;
    vector_each (native, &weaver->natives) {
        if (native->role != PY_LOOP || placed == frames->runs.count)
            continue;
        if (!skips)
            native->run = &frames->runs.items[placed++];
        skips = false;
        if (is_rooted &&
            loops < frames->runs.count) // a call was missed, so no later match is certain
            break;
    }
    return placed;
}

// A greenlet starts above what is left of its creator's stack, which is no longer its caller.
static bool cut_at_greenlet(struct py_weaver *weaver) {
    size_t start = 0;
    for (size_t index = weaver->natives.count; index-- > 0 && !weaver->natives.items[index].run;)
        if (weaver->natives.items[index].is_greenlet)
            start = index;
    if (start)
        weaver->natives.count = start;
    return start;
}

static void add_labels(struct walk *walk, const struct py_frames *frames, size_t from, size_t to) {
    for (size_t index = from; index < to; index++)
        walk_add_label(walk, frames->stack.items[index]);
}

// Marks as plumbing the native frames that are not worth showing, starting from the root. The work
// of a bytecode, also in Python's own JIT, counts as its Python function's self time. Frames are
// shown again where a builtin, the garbage collector or another ELF file takes over.
static void hide_plumbing(struct py_weaver *weaver, bool starts_in_python) {
    bool is_at_work = !starts_in_python, is_collecting = false;
    for (size_t index = weaver->natives.count; index-- > 0;) {
        struct py_native *native = &weaver->natives.items[index];
        if (native->run || native->role == PY_LOOP) {
            is_at_work = is_collecting = false;
            native->role = PY_PLUMBING;
        } else if (native->role == PY_COLLECTOR && !is_collecting) {
            is_at_work = is_collecting = true;
            native->frame.label = &COLLECTING;
        } else if (native->role == PY_BUILTIN ||
                   (native->role == PY_FOREIGN && !native->is_generated)) {
            is_at_work = true;
        } else if (!is_at_work) {
            native->role = PY_PLUMBING;
        }
    }
}

// Whether the sample is in the garbage collector of a stripped interpreter. Only a flag shows that
// a collection is running. It is this thread's if the thread is inside the interpreter, and so
// holds the GIL.
static bool is_in_unnamed_collector(const struct py_weaver *weaver,
                                    const struct py_frames *frames) {
    const struct py_native *leaf = weaver->natives.items;
    return weaver->is_stripped && frames->is_collecting && !frames->layout->is_free_threaded &&
           leaf->role != PY_FOREIGN && leaf->role != PY_LOOP && !leaf->run;
}

void py_weave(struct py_weaver *weaver, const struct py_frames *frames, struct walk *walk) {
    take_natives(weaver, &frames->process, walk);
    size_t placed = frames->layout->minor >= 11 ? place_by_address(weaver, frames)
                                                : place_by_count(weaver, frames, walk->rooted);
    bool is_whole = placed == frames->runs.count && !frames->is_cut;
    bool is_collecting = weaver->natives.count && is_in_unnamed_collector(weaver, frames);
    if (is_whole && cut_at_greenlet(weaver))
        walk->rooted = true;
    hide_plumbing(weaver, !is_whole);

    walk->frames.count = 0;
    if (is_collecting)
        walk_add_label(walk, &COLLECTING);
    size_t added = 0;
    vector_each (native, &weaver->natives) {
        if (native->run) {
            add_labels(walk, frames, added, native->run->end);
            added = native->run->end;
        } else if (native->role != PY_PLUMBING) {
            native->frame.address += walk->frames.count > 0;
            vector_push(&walk->frames, native->frame);
        }
        // Where the native frames beyond belong is not known.
        if (!is_whole && native->run && native->run == &frames->runs.items[placed - 1])
            break;
    }
    if (is_whole)
        return;
    walk->ending = frames->is_cut ? "[truncated]" : NULL;
    if (placed < frames->runs.count && walk->frames.count)
        walk_add_label(walk, &LABEL_NATIVE_MISSING);
    else if (!frames->is_cut) // a marker at the leaf would be charged with the time
        walk->ending = LABEL_NATIVE_MISSING.name;
    add_labels(walk, frames, added, frames->stack.count);
    walk->has_gap = true;
}

void py_weaver_free(struct py_weaver *weaver) {
    vector_free(&weaver->natives);
    id_map_free(&weaver->loop_callers);
}
