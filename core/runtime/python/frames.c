// A code object can be freed, and its address used again, before the walk. So the copier takes each
// frame's name along with it, and nothing is remembered by address.
#include "runtime/python/frames.h"

#include "base/text.h"
#include "runtime/labels.h"
#include "runtime/python/lines.h"
#include "runtime/python/name.h"
#include "runtime/python/objects.h"
#include "symbols/jit_name.h"
#include "unwind/reader.h"

enum {
    // How much is copied of each object, after its header.
    NAME_COPY = 176,
    PATH_COPY = 208,
    LINES_COPY = 256,

    LONGEST_LINES = 1 << 20,
    MOST_FRAMES = SNAPSHOT_ROUNDS * SNAPSHOT_ROUNDS / 4, // more than the copier can take
    FEWEST_WHEN_CUT = 100,
    TAG_BITS = 3,
    LAST_ORDINARY_OWNER = 2, // from 3.12, frames of later owners only mark the end of a run
    THREAD_POINTER_REACH = FOR_THIS_MACHINE(0, 4096), // how far below it pthread_self() may be
};

// The plan's values.
enum {
    INTERPRETER,
    THREAD,
    FRAME,
    CODE,
    WORK,
    RECORD,
    // Two for the search for the thread. The names after them reuse values once that is over.
    HIGHEST_ID,
    LOWEST_ID,
    LAST_CODE = HIGHEST_ID,
    LAST_PATH = LOWEST_ID,
    OWNER_LIMIT = THREAD,
    ZERO = INTERPRETER,
    PATH = CODE,
};

static uint64_t runtime_address(const struct py_frames *frames) {
    return frames->process.bias + frames->layout->runtime;
}

// In 3.11 and 3.12, each call of the loop has a record on the C stack. That points to its newest
// frame, and then to the record of the call before.
static bool has_call_records(const struct py_layout *layout) {
    return layout->minor == 11 || layout->minor == 12;
}

static uint16_t frame_in_call_record(const struct py_layout *layout) {
    return layout->minor == 11 ? WORD : 0;
}

// A frame's fields are copied from `first` up to `end`.
static uint16_t first_frame_field(const struct py_offsets *at) {
    return at->caller < at->code ? at->caller : at->code;
}

static uint16_t frame_fields_end(const struct py_offsets *at) {
    return (uint16_t)(at->owner ? at->owner + 1U : at->position + sizeof(int32_t));
}

static void copy(struct plan_builder *plan, uint8_t from, uint64_t offset, uint64_t size) {
    plan_add(plan, SNAPSHOT_COPY, from, 0, size, offset);
}

static unsigned jump(struct plan_builder *plan, enum snapshot_action action, uint8_t value,
                     uint8_t other, unsigned target) {
    return plan_add(plan, action, value, other, 0, target);
}

// Goes on to the next step only if `value` is not `last`, which it then becomes. Returns the jump
// that is taken otherwise.
static unsigned skip_repeat(struct plan_builder *plan, uint8_t value, uint8_t last) {
    jump(plan, SNAPSHOT_JUMP_IF_OTHER, value, last, plan->count + 2);
    unsigned skip = jump(plan, SNAPSHOT_JUMP, 0, 0, 0);
    plan_add(plan, SNAPSHOT_SCALE, last, value, 0, 0);
    return skip;
}

// Adds steps that search for the thread's state at each sample, so that new threads work at once.
// Returns the jump that is taken if the thread runs no Python.
static unsigned plan_search(const struct py_frames *frames, struct plan_builder *plan) {
    const struct py_offsets *at = &frames->layout->at;
    plan_add(plan, SNAPSHOT_THREAD_POINTER, HIGHEST_ID, 0, 0, 0);
    plan_add(plan, SNAPSHOT_SCALE, LOWEST_ID, HIGHEST_ID, 0, -(uint64_t)THREAD_POINTER_REACH);
    plan_add(plan, SNAPSHOT_CONSTANT, INTERPRETER, 0, 0,
             runtime_address(frames) + at->first_interpreter - at->next_interpreter);
    unsigned next_interpreter = plan->count;
    plan_load(plan, INTERPRETER, INTERPRETER, at->next_interpreter);
    unsigned not_found = jump(plan, SNAPSHOT_JUMP_IF_ZERO, INTERPRETER, 0, 0);
    plan_add(plan, SNAPSHOT_SCALE, THREAD, INTERPRETER, 0,
             (uint64_t)at->first_thread - at->next_thread);
    unsigned next_thread = plan->count;
    plan_load(plan, THREAD, THREAD, at->next_thread);
    jump(plan, SNAPSHOT_JUMP_IF_ZERO, THREAD, 0, next_interpreter);
    plan_load(plan, WORK, THREAD, at->thread_id);
    jump(plan, SNAPSHOT_JUMP_IF_BELOW, WORK, LOWEST_ID, next_thread);
    jump(plan, SNAPSHOT_JUMP_IF_BELOW, HIGHEST_ID, WORK, next_thread);
    plan_load(plan, FRAME, THREAD, at->newest_frame);
    if (has_call_records(frames->layout)) { // the last record is that of no call
        plan_add(plan, SNAPSHOT_SCALE, RECORD, FRAME, 0, 0);
        plan_load(plan, FRAME, RECORD, frame_in_call_record(frames->layout) + WORD);
    }
    jump(plan, SNAPSHOT_JUMP_IF_ZERO, FRAME, 0, next_thread);
    return not_found;
}

// Copies the code object with its name and path, unless they are those of the frame before.
static void plan_code(const struct py_frames *frames, struct plan_builder *plan) {
    const struct py_layout *layout = frames->layout;
    const struct py_offsets *at = &layout->at;
    if (layout->minor >= 14)
        plan_add(plan, SNAPSHOT_AND, CODE, CODE, 0, ~(uint64_t)TAG_BITS);
    unsigned same_code = skip_repeat(plan, CODE, LAST_CODE);
    copy(plan, CODE, at->first_line, (uint64_t)at->lines + WORD - at->first_line);
    plan_load(plan, WORK, CODE, at->name);
    plan_load(plan, PATH, CODE, at->file);
    copy(plan, WORK, layout->header, NAME_COPY);
    if (frames->process.wants_lines) {
        plan_load(plan, WORK, LAST_CODE, at->lines);
        copy(plan, WORK, layout->header, LINES_COPY);
    }
    unsigned same_path = skip_repeat(plan, PATH, LAST_PATH);
    copy(plan, PATH, layout->header, PATH_COPY);
    plan_land_jump(plan, same_code);
    plan_land_jump(plan, same_path);
}

// Follows the frames to the root, or with call records to the last of their call. A load is cheap
// straight after the copy that holds it.
static void plan_chain(const struct py_frames *frames, struct plan_builder *plan) {
    const struct py_layout *layout = frames->layout;
    const struct py_offsets *at = &layout->at;
    unsigned next_frame = plan->count, has_no_code = SNAPSHOT_STEPS;
    copy(plan, FRAME, first_frame_field(at), frame_fields_end(at) - first_frame_field(at));
    if (at->owner)
        plan_add(plan, SNAPSHOT_LOAD, WORK, FRAME, 1, at->owner);
    plan_load(plan, CODE, FRAME, at->code);
    plan_load(plan, FRAME, FRAME, at->caller);
    if (layout->minor == 11) {
        jump(plan, SNAPSHOT_JUMP_IF_ZERO, WORK, 0, plan->count + 2);
        plan_add(plan, SNAPSHOT_CONSTANT, FRAME, 0, 0, 0);
    } else if (layout->minor >= 12) {
        has_no_code = jump(plan, SNAPSHOT_JUMP_IF_BELOW, OWNER_LIMIT, WORK, 0);
    }
    plan_code(frames, plan);
    if (layout->minor != 12)
        plan_land_jump(plan, has_no_code);
    jump(plan, SNAPSHOT_JUMP_IF_OTHER, FRAME, ZERO, next_frame);
    if (layout->minor == 12)
        plan_land_jump(plan, has_no_code);
}

// The plan first copies three pieces: a byte of the runtime, which marks the start of this plan's
// output; the garbage collector's flag; and the thread's pointer to its frames.
void py_frames_plan(const struct py_frames *frames, struct plan_builder *plan) {
    const struct py_layout *layout = frames->layout;
    const struct py_offsets *at = &layout->at;
    unsigned not_found = plan_search(frames, plan);
    plan_add(plan, SNAPSHOT_CONSTANT, WORK, 0, 0, runtime_address(frames));
    copy(plan, WORK, at->first_interpreter, 1);
    copy(plan, layout->minor == 8 ? WORK : INTERPRETER, at->collector + at->is_collecting, 1);
    copy(plan, THREAD, at->newest_frame, WORD);
    plan_add(plan, SNAPSHOT_CONSTANT, OWNER_LIMIT, 0, 0, LAST_ORDINARY_OWNER);
    plan_add(plan, SNAPSHOT_CONSTANT, ZERO, 0, 0, 0);
    if (has_call_records(layout)) {
        unsigned next_record = plan->count;
        uint16_t field = frame_in_call_record(layout);
        copy(plan, RECORD, field, 2 * WORD);
        plan_load(plan, FRAME, RECORD, field);
        plan_load(plan, RECORD, RECORD, field + WORD);
        plan_chain(frames, plan);
        jump(plan, SNAPSHOT_JUMP_IF_OTHER, RECORD, ZERO, next_record);
    } else {
        plan_chain(frames, plan);
    }
    plan_land_jump(plan, not_found);
}

// The frames of one recursion or one file follow each other, and share what was read for the first.
struct code {
    uint64_t address, path;
    struct symbol label; // it has no name if that could not be read
    uint32_t first_line;
    bool is_hidden, has_lines;
};

struct frame_fields {
    uint64_t address, caller, code, position, owner, code_copy;
};

// Reads the memory that the copier took. The copier cannot read a page that the process has never
// touched, but objects inside the interpreter's own file never move, so those can be read later.
struct held {
    struct remote remote;
    struct py_frames *frames;
    struct remote *instant;
    // How far the reading has come.
    struct frame_fields last;
    struct code code;
    size_t visited;
    uint64_t milestone;
    bool has_circle;
};

static bool read_held(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    const struct held *held = (struct held *)remote;
    const struct runtime_process *process = &held->frames->process;
    return remote_read(held->instant, address, bytes, size) ||
           (address - process->bias < held->frames->layout->end &&
            remote_read(&process->pages->remote, address, bytes, size));
}

// An object that is longer than its copy is read from the live process. That read is trusted only
// if the object still begins with the copied bytes afterwards.
static bool is_unchanged(struct held *held, uint64_t object, size_t size) {
    uint8_t then[LINES_COPY], now[LINES_COPY];
    uint64_t start = object + held->frames->layout->header;
    return remote_read(&held->remote, start, then, size) &&
           remote_read(held->frames->process.live, start, now, size) &&
           memcmp(then, now, size) == 0;
}

static bool read_path(struct held *held, uint64_t string) {
    struct py_frames *frames = held->frames;
    frames->path.size = 0;
    if (!py_string_append(frames->layout, &held->remote, string, &frames->path))
        return false;
    size_t copied = frames->path.size;
    if (!text_ends_with(buffer_text(&frames->path), JIT_NAME_CUT_MARK))
        return true;
    if (py_string_append(frames->layout, frames->process.live, string, &frames->path) &&
        is_unchanged(held, string, PATH_COPY))
        buffer_consume(&frames->path, copied);
    else
        frames->path.size = copied;
    return true;
}

static bool read_lines(struct held *held, uint64_t table) {
    struct py_frames *frames = held->frames;
    uint64_t size = 0, start = table + frames->layout->header;
    if (!remote_read_pointer(&held->remote, start, &size) || size > LONGEST_LINES)
        return false;
    frames->lines.size = 0;
    char *bytes = buffer_reserve(&frames->lines, size);
    frames->lines.size = size;
    if (2 * WORD + size <= LINES_COPY)
        return remote_read(&held->remote, start + 2 * WORD, bytes, size);
    return remote_read(frames->process.live, start + 2 * WORD, bytes, size) &&
           is_unchanged(held, table, LINES_COPY);
}

static void read_code(struct held *held, uint64_t address, struct code *code) {
    struct py_frames *frames = held->frames;
    const struct py_offsets *at = &frames->layout->at;
    struct reader reader = {&held->remote, false};
    uint64_t name = read_word(&reader, address + at->name), last_path = code->path;
    uint64_t path = read_word(&reader, address + at->file);
    uint64_t lines = read_word(&reader, address + at->lines);
    // The interpreter has a code object of its own below each `__init__`, with one string for both.
    *code = (struct code){.address = address, .is_hidden = name && name == path};
    code->first_line = (uint32_t)read_integer(&reader, address + at->first_line, sizeof(uint32_t));
    frames->text.size = 0;
    if (reader.failed || !py_string_append(frames->layout, &held->remote, name, &frames->text))
        return;
    code->has_lines = frames->process.wants_lines && read_lines(held, lines);
    if (path != last_path && !read_path(held, path))
        return;
    code->path = path;
    code->label = py_label(&frames->labels, buffer_text(&frames->text), buffer_text(&frames->path));
}

static bool read_frame(struct held *held, uint64_t address, struct frame_fields *frame) {
    const struct py_layout *layout = held->frames->layout;
    const struct py_offsets *at = &layout->at;
    struct reader reader = {held->instant, false};
    *frame = (struct frame_fields){
        .address = address,
        .caller = read_word(&reader, address + at->caller),
        .code = read_word(&reader, address + at->code) & ~(uint64_t)TAG_BITS,
        .position = read_integer(&reader, address + at->position, at->bytecode ? WORD : 4)};
    if (at->owner)
        frame->owner = read_integer(&reader, address + at->owner, 1);
    if (at->code_copy)
        frame->code_copy = read_integer(&reader, address + at->code_copy, sizeof(uint32_t));
    return !reader.failed;
}

static uint32_t line_of(struct py_frames *frames, const struct code *code,
                        const struct frame_fields *frame) {
    const struct py_layout *layout = frames->layout;
    int64_t offset = (int64_t)(frame->position - code->address - layout->at.bytecode);
    if (!layout->at.bytecode)
        offset = (int64_t)(int32_t)frame->position * (layout->minor == 10 ? 2 : 1);
    if (frame->code_copy) { // without a GIL, each thread specialises a copy of its own
        struct reader reader = {&frames->process.pages->remote, false};
        uint64_t copies = read_word(&reader, code->address + layout->at.code_copies);
        offset =
            (int64_t)(frame->position - read_word(&reader, copies + WORD * (1 + frame->code_copy)));
    }
    if (offset < 0) // it has not begun
        return offset >= -2 ? code->first_line : 0;
    return py_line_at(layout->minor, cursor_over(frames->lines.bytes, frames->lines.size),
                      code->first_line, (uint64_t)offset);
}

static void add_frame(struct held *held, const struct frame_fields *frame) {
    struct py_frames *frames = held->frames;
    struct code *code = &held->code;
    if (frame->code != code->address)
        read_code(held, frame->code, code);
    if (code->has_lines)
        code->label.line = line_of(frames, code, frame);
    if (!code->is_hidden)
        vector_push(&frames->stack, code->label.name
                                        ? symbol_keep_label(&frames->labels, &code->label)
                                        : &LABEL_AMBIGUOUS);
}

// Detects a cycle of frames, which must not be reported as deep recursion. A frame that is being
// pushed may still point to an old caller.
static bool goes_in_circles(struct held *held, uint64_t address) {
    held->has_circle |= address == held->milestone || ++held->visited > MOST_FRAMES;
    if (!(held->visited & (held->visited - 1)))
        held->milestone = address;
    return held->has_circle;
}

// Adds the frames of one run, and leaves its last frame in `held->last`. Returns false if the chain
// breaks before the run's end.
static bool read_run(struct held *held, uint64_t address) {
    unsigned minor = held->frames->layout->minor;
    struct frame_fields *frame = &held->last;
    for (; address && !goes_in_circles(held, address) && read_frame(held, address, frame);
         address = frame->caller) {
        if (minor >= 12 && frame->owner > LAST_ORDINARY_OWNER)
            return true;
        add_frame(held, frame);
        if (minor <= 10 || (minor == 11 && frame->owner))
            return true;
    }
    return false;
}

static size_t end_of_runs(const struct py_frames *frames) {
    return frames->runs.count ? frames->runs.items[frames->runs.count - 1].end : 0;
}

// Closes the current run. Returns false if its `place` is not above that of the previous run.
static bool end_run(struct py_frames *frames, uint64_t place) {
    if (frames->stack.count == end_of_runs(frames))
        return true;
    if (frames->runs.count && place && place <= frames->runs.items[frames->runs.count - 1].place)
        return false;
    vector_push(&frames->runs, (struct py_run){frames->stack.count, place});
    return true;
}

enum ending {
    AT_ROOT,
    AT_END_OF_COPY,
    HALF_LINKED,
};

static enum ending follow_frames(struct held *held, uint64_t address) {
    for (; address; address = held->last.caller) {
        if (!read_run(held, address))
            return AT_END_OF_COPY;
        if (!end_run(held->frames, held->frames->layout->minor > 12 ? held->last.address : 0))
            return HALF_LINKED;
    }
    return AT_ROOT;
}

static uint64_t distance(uint64_t one, uint64_t other) {
    return one > other ? one - other : other - one;
}

// Follows the call records of 3.11 and 3.12. While a call starts or ends, its record may point to
// anything. That call then runs no frame, and the older records are still right.
static enum ending follow_records(struct held *held, uint64_t record) {
    struct py_frames *frames = held->frames;
    uint16_t field = frame_in_call_record(frames->layout);
    struct reader reader = {held->instant, false};
    for (uint64_t count = 0; record; count++) {
        uint64_t newest = read_word(&reader, record + field);
        uint64_t outer = read_word(&reader, record + field + WORD), outer_frame = 0;
        if (reader.failed || count == MOST_FRAMES)
            return AT_END_OF_COPY;
        held->milestone = 0; // a stale record may have led through the frames of this one
        bool is_whole = read_run(held, newest);
        if (outer && !remote_read_pointer(held->instant, outer + field, &outer_frame))
            return AT_END_OF_COPY;
        if (frames->layout->minor == 11)
            is_whole &= held->last.caller == outer_frame;
        else
            is_whole &= distance(held->last.address, record) < distance(held->last.address, outer);
        if (!is_whole && !count)
            frames->stack.count = 0;
        else if ((!is_whole && newest) || !end_run(frames, record))
            return HALF_LINKED;
        record = outer;
    }
    return AT_ROOT;
}

// Returns the thread's newest frame or record, or 0.
static uint64_t read_thread(struct py_frames *frames, struct remote *instant) {
    uint64_t mark = runtime_address(frames) + frames->layout->at.first_interpreter, piece;
    size_t place = 0;
    do
        piece = snapshot_next_piece(instant, &place);
    while (piece && piece != mark);
    struct reader reader = {instant, false};
    frames->is_collecting = read_integer(&reader, snapshot_next_piece(instant, &place), 1) == 1;
    return read_word(&reader, snapshot_next_piece(instant, &place));
}

bool py_frames_read(struct py_frames *frames, struct walk *walk) {
    struct held held = {.remote = {read_held}, .frames = frames, .instant = walk->instant};
    uint64_t newest = walk->instant ? read_thread(frames, walk->instant) : 0;
    frames->stack.count = frames->runs.count = 0;
    enum ending ending = has_call_records(frames->layout) ? follow_records(&held, newest)
                                                          : follow_frames(&held, newest);
    if (held.has_circle)
        return false;
    frames->is_cut = ending == AT_END_OF_COPY;
    if (!frames->is_cut)
        return ending == AT_ROOT && frames->runs.count;
    if (frames->stack.count < FEWEST_WHEN_CUT)
        return false;
    // The copier may have stopped within the last frame.
    frames->stack.count--;
    if (end_of_runs(frames) > frames->stack.count)
        frames->runs.count--;
    return true;
}

void py_frames_free(struct py_frames *frames) {
    interner_free(&frames->labels);
    buffer_free(&frames->text);
    buffer_free(&frames->path);
    buffer_free(&frames->lines);
    vector_free(&frames->stack);
    vector_free(&frames->runs);
}
