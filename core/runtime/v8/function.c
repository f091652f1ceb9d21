// The layouts are those of src/objects/shared-function-info.tq, scope-info.tq and script.tq.
#include "runtime/v8/function.h"

#include "base/memory.h"
#include "base/search.h"
#include "runtime/v8/name.h"
#include "runtime/v8/script_list.h"

enum {
    // Copying one frame's identity costs the target about half a microsecond in each sample.
    PLANNED_FRAMES = 48,
    FP_IN_REGISTERS = FOR_THIS_MACHINE(4, ARM64_FP) * WORD,

    LONGEST_SOURCE = 256 << 20,
    SOURCE_PIECE = 16 << 10,
    MOST_LINES = 4 << 20, // their table takes half of the cache

    SCOPE_LOCAL_COUNT = 3, // in words, as is the next
    SCOPE_START = 4,
    MOST_LISTED_LOCALS = 74, // beyond this, one word points to a table of the names
    DEBUG_INFO_SCRIPT = 24,
    INTERPRETER_DATA_BYTECODE = 8,
};

struct line {
    uint32_t start;
};

struct v8_script {
    uint64_t address;
    const char *name;
    const struct line *lines;
    size_t line_count;
    uint32_t counted;                 // the lines are known up to this position
    int32_t first_line, first_column; // counted from 0
};

// No other script of an isolate ever gets the same id.
struct identity {
    uint64_t script, script_id;
    uint64_t number; // of the function in its script
};

struct owner {
    uint64_t shared;
    const struct v8_function *function;
};

static uint32_t number_offset(const struct v8_layout *layout) {
    return layout->shared.flags + sizeof(uint32_t);
}

void v8_function_plan(const struct v8_layout *layout, struct plan_builder *builder) {
    enum {
        FP,
        LEFT,
        OBJECT,
        TAG
    };
    uint64_t shared_size = number_offset(layout) + sizeof(uint32_t) - layout->shared.script;
    plan_add(builder, SNAPSHOT_REGISTER, FP, 0, 0, FP_IN_REGISTERS);
    plan_add(builder, SNAPSHOT_CONSTANT, LEFT, 0, 0, PLANNED_FRAMES);
    unsigned next =
        plan_add(builder, SNAPSHOT_LOAD, OBJECT, FP, WORD, (uint64_t)(V8_FRAME_CLOSURE * WORD));
    plan_add(builder, SNAPSHOT_AND, TAG, OBJECT, 0, 1);
    unsigned has_no_closure = plan_add(builder, SNAPSHOT_JUMP_IF_ZERO, TAG, 0, 0, 0);
    plan_add(builder, SNAPSHOT_COPY, OBJECT, 0, WORD, layout->closure_shared - 1);
    plan_add(builder, SNAPSHOT_LOAD, OBJECT, OBJECT, WORD, layout->closure_shared - 1);
    plan_add(builder, SNAPSHOT_COPY, OBJECT, 0, shared_size, layout->shared.script - 1);
    plan_add(builder, SNAPSHOT_LOAD, OBJECT, OBJECT, WORD, layout->shared.script - 1);
    plan_add(builder, SNAPSHOT_COPY, OBJECT, 0, WORD, V8_SCRIPT_ID - 1);
    plan_land_jump(builder, has_no_closure);
    plan_add(builder, SNAPSHOT_LOAD, FP, FP, WORD, 0);
    unsigned is_last = plan_add(builder, SNAPSHOT_JUMP_IF_ZERO, FP, 0, 0, 0);
    plan_add(builder, SNAPSHOT_SCALE, LEFT, LEFT, 0, (uint64_t)-1);
    unsigned has_enough = plan_add(builder, SNAPSHOT_JUMP_IF_ZERO, LEFT, 0, 0, 0);
    plan_add(builder, SNAPSHOT_JUMP, 0, 0, 0, next);
    plan_land_jump(builder, is_last);
    plan_land_jump(builder, has_enough);
}

static bool identify(const struct v8 *v8, struct remote *memory, uint64_t shared,
                     struct identity *identity) {
    struct reader reader = {.memory = memory};
    identity->script = v8_field(&reader, shared, v8->layout->shared.script);
    identity->number = v8_field32(&reader, shared, number_offset(v8->layout));
    identity->script_id = v8_field(&reader, identity->script, V8_SCRIPT_ID);
    return !reader.failed;
}

static bool has_identity(const struct v8 *v8, uint64_t shared, const struct identity *expected) {
    struct identity found;
    return identify(v8, v8->live, shared, &found) && memcmp(&found, expected, sizeof found) == 0;
}

// Finds where each line of the source starts. V8 builds its own table only when it needs one.
static void count_lines(struct v8 *v8, struct reader *reader, uint64_t source,
                        struct v8_script *script) {
    VECTOR(struct line) lines = {0};
    vector_push(&lines, (struct line){0});
    uint32_t length = v8_string_length(reader->memory, source);
    reader->failed |= !length || length > LONGEST_SOURCE || v8->arena.total / 2 > V8_LARGEST_CACHE;
    uint16_t units[SOURCE_PIECE], previous = 0;
    for (uint32_t from = 0; from < length && !reader->failed && lines.count < MOST_LINES;
         from += SOURCE_PIECE) {
        uint32_t count = length - from < SOURCE_PIECE ? length - from : SOURCE_PIECE;
        reader->failed |= v8->source_reads > V8_MOST_SOURCE_READS;
        v8->source_reads += v8_string_read(reader, source, from, count, units);
        script->counted = from + count;
        for (uint32_t at = 0; at < count && !reader->failed; previous = units[at++]) {
            uint16_t unit = units[at];
            if (unit == '\n' && previous == '\r')
                lines.items[lines.count - 1].start++;
            else if (unit == '\n' || unit == '\r' || unit == u'\u2028' || unit == u'\u2029')
                vector_push(&lines, (struct line){from + at + 1});
        }
    }
    if (!reader->failed)
        script->lines =
            (void *)arena_copy(&v8->arena, lines.items, lines.count * sizeof *lines.items);
    script->line_count = lines.count;
    vector_free(&lines);
}

static const struct v8_script *script_at(struct v8 *v8, uint64_t address) {
    struct reader reader = {.memory = v8->live};
    if (v8_type(v8->live, address) == v8->layout->type.debug_info)
        address = v8_field(&reader, address, DEBUG_INFO_SCRIPT);
    if (v8_type(v8->live, address) != v8->layout->type.script)
        return NULL;
    const uint64_t identity[] = {address, v8_field(&reader, address, V8_SCRIPT_ID)};
    uint32_t key = interner_add(&v8->identities, identity, sizeof identity);
    struct v8_script *script = id_map_get_pointer(&v8->scripts, key);
    if (script)
        return script;

    script = arena_allocate(&v8->arena, sizeof *script);
    script->address = address;
    script->first_line = v8_integer(v8_field(&reader, address, V8_SCRIPT_FIRST_LINE));
    script->first_column = v8_integer(v8_field(&reader, address, V8_SCRIPT_FIRST_COLUMN));
    uint64_t name = v8_field(&reader, address, V8_SCRIPT_NAME);
    uint64_t source = v8_field(&reader, address, V8_SCRIPT_SOURCE);
    SCOPED(buffer_free) struct buffer text = {0};
    v8_string_append(&reader, name, &text);
    count_lines(v8, &reader, source, script);
    bool has_stayed = v8_field(&reader, address, V8_SCRIPT_NAME) == name &&
                      v8_field(&reader, address, V8_SCRIPT_SOURCE) == source &&
                      v8_field(&reader, address, V8_SCRIPT_ID) == identity[1];
    if (!has_stayed || reader.failed)
        return NULL;
    script->name = interner_keep(&v8->labels, buffer_text(&text));
    id_map_set_pointer(&v8->scripts, key, script);
    return script;
}

static struct v8_place locate(const struct v8_script *script, uint32_t position) {
    if (position > script->counted)
        return (struct v8_place){script->name, 0, 0};
    size_t line = COUNT_UP_TO(script->lines, script->line_count, start, position);
    uint32_t column = position - script->lines[line - 1].start + 1;
    if (line == 1)
        column += (uint32_t)script->first_column;
    return (struct v8_place){script->name, (uint32_t)line + (uint32_t)script->first_line, column};
}

// After a scope's variables come the function's name, a number, and the name that V8 has inferred
// for it. The last is absent from the scope of a whole script. Returns the function's position.
static uint32_t read_scope(const struct v8 *v8, struct reader *reader, uint64_t scope,
                           struct buffer *name) {
    uint64_t locals = (uint32_t)v8_integer(v8_field(reader, scope, SCOPE_LOCAL_COUNT * WORD));
    uint64_t variables = 1 + (uint64_t)v8->layout->scope_variables;
    uint64_t at = variables + (locals <= MOST_LISTED_LOCALS ? locals : 1) + locals;
    uint64_t inferred = v8_field(reader, scope, (at + 2) * WORD);
    v8_string_append(reader, v8_field(reader, scope, at * WORD), name);
    if (!name->size)
        v8_string_append(reader, inferred, name);
    uint64_t start = variables > SCOPE_START ? SCOPE_START : at + 2 + v8_is_object(inferred);
    return (uint32_t)v8_integer(v8_field(reader, scope, start * WORD));
}

// Reads a function for the cache. It reads live memory, and checks the function's identity before
// and after, because cached pages may be from different moments.
static struct v8_function *describe(struct v8 *v8, uint64_t shared,
                                    const struct identity *identity) {
    uint32_t holder = v8_type(v8->pages, identity->script); // a builtin has none
    if (holder != v8->layout->type.script && holder != v8->layout->type.debug_info)
        return NULL;
    if (v8_type(v8->live, shared) != v8->layout->type.shared || !has_identity(v8, shared, identity))
        return NULL;
    struct reader reader = {.memory = v8->live};
    uint64_t scope = v8_field(&reader, shared, v8->layout->shared.scope);
    const struct v8_script *script = script_at(v8, identity->script);
    if (!script || v8_type(v8->live, scope) != v8->layout->type.scope)
        return NULL;
    SCOPED(buffer_free) struct buffer own_name = {0}, name = {0};
    struct v8_place place = locate(script, read_scope(v8, &reader, scope, &own_name));
    if (reader.failed || v8_script_is_freed(v8, script->address) ||
        v8_field(&reader, shared, v8->layout->shared.scope) != scope ||
        !has_identity(v8, shared, identity))
        return NULL;
    v8_name_append(&name, span_of(buffer_text(&own_name)), place);
    struct v8_function *function = arena_allocate(&v8->arena, sizeof *function);
    *function = (struct v8_function){interner_keep(&v8->labels, buffer_text(&name)), script,
                                     place.line, identity->script_id, identity->number};
    return function;
}

static const struct v8_function *find(struct v8 *v8, struct remote *memory, uint64_t shared) {
    struct identity identity;
    if (!v8_is_object(shared) || !identify(v8, memory, shared, &identity))
        return NULL;
    uint32_t key = interner_add(&v8->identities, &identity, sizeof identity);
    struct v8_function *function = id_map_get_pointer(&v8->functions, key);
    if (!function) {
        function = describe(v8, shared, &identity);
        id_map_set_pointer(&v8->functions, key, function);
    }
    return function;
}

const struct v8_function *v8_function_at(struct v8 *v8, struct remote *memory, uint64_t shared) {
    return v8_type(memory, shared) == v8->layout->type.shared ? find(v8, memory, shared) : NULL;
}

static uint64_t shared_of(const struct v8 *v8, struct remote *memory, uint64_t closure) {
    struct reader reader = {.memory = memory};
    return v8_is_object(closure) ? v8_field(&reader, closure, v8->layout->closure_shared) : 0;
}

const struct v8_function *v8_function_sampled(struct v8 *v8, struct remote *instant,
                                              uint64_t closure) {
    return instant ? find(v8, instant, shared_of(v8, instant, closure)) : NULL;
}

bool v8_function_may_be(const struct v8 *v8, struct remote *instant, uint64_t closure,
                        const struct v8_function *function) {
    struct identity seen;
    if (!instant || !identify(v8, instant, shared_of(v8, instant, closure), &seen))
        return true;
    return seen.script_id == function->script_id && seen.number == function->number;
}

// The closure's own type is not checked. Moving an object overwrites only its first word, which
// holds the type, so the old copy still leads to the right function.
const struct v8_function *v8_function_presumed(struct v8 *v8, uint64_t closure) {
    return v8_function_at(v8, v8->pages, shared_of(v8, v8->pages, closure));
}

static bool owns(const struct v8 *v8, uint64_t shared, uint64_t bytecode) {
    struct reader reader = v8_reader(v8);
    uint64_t data = v8_is_object(shared) ? v8_field(&reader, shared, V8_SHARED_DATA) : 0;
    if (data != bytecode && v8_type(v8->pages, data) == v8->layout->type.code)
        data = v8_field(&reader, data, v8->layout->code.data);
    return v8_bytecode_in(v8, data) == bytecode;
}

uint64_t v8_bytecode_in(const struct v8 *v8, uint64_t data) {
    struct reader reader = v8_reader(v8);
    if (v8_type(v8->pages, data) == v8->layout->type.interpreter_data)
        data = v8_field(&reader, data, INTERPRETER_DATA_BYTECODE);
    return v8_type(v8->pages, data) == v8->layout->type.bytecode ? data : 0;
}

const struct v8_function *v8_function_owning(struct v8 *v8, uint64_t closure, uint64_t bytecode) {
    if (!v8_is_object(bytecode))
        return NULL;
    struct owner *known = id_map_get_pointer(&v8->owners, bytecode);
    if (known && owns(v8, known->shared, bytecode) &&
        v8_function_at(v8, v8->pages, known->shared) == known->function)
        return known->function;
    uint64_t shared = shared_of(v8, v8->pages, closure);
    if (!owns(v8, shared, bytecode))
        return NULL;
    known = arena_allocate(&v8->arena, sizeof *known);
    *known = (struct owner){shared, v8_function_at(v8, v8->pages, shared)};
    id_map_set_pointer(&v8->owners, bytecode, known->function ? known : NULL);
    return known->function;
}

const struct symbol *v8_function_label(struct v8 *v8, const struct v8_function *function,
                                       struct symbol label, uint32_t position) {
    label.name = function->name;
    label.file = function->script->name;
    if (!v8->wants_lines)
        label.line = function->line;
    else if (position != V8_NO_POSITION)
        label.line = locate(function->script, position).line;
    return symbol_keep_label(&v8->labels, &label);
}
