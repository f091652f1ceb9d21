#include <json.h>

#include "base/text.h"
#include "bind/bind.h"

enum {
    MAX_DEPTH = 200,
    MAX_SIZE = 64 << 20,
    MAX_VALUES = 2 << 20, // json-c takes up to a kilobyte for each
    NULL_INDEX = 2,       // the arguments of decode
    ARRAY_METATABLE_INDEX = 3,
};

static void release_document(void *state) {
    json_object_put(*(json_object **)state);
}

static const struct bind_class document_class = {
    .name = "JSON document",
    .size = sizeof(json_object *),
    .release = release_document,
};

static void push_value(lua_State *L, json_object *value);

static void push_array(lua_State *L, json_object *array) {
    lua_newtable(L);
    for (size_t i = 0; i < json_object_array_length(array); i++) {
        push_value(L, json_object_array_get_idx(array, i));
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_pushvalue(L, ARRAY_METATABLE_INDEX);
    lua_setmetatable(L, -2);
}

static void push_object(lua_State *L, json_object *object) {
    lua_newtable(L);
    struct json_object_iterator at = json_object_iter_begin(object);
    struct json_object_iterator end = json_object_iter_end(object);
    for (; !json_object_iter_equal(&at, &end); json_object_iter_next(&at)) {
        push_value(L, json_object_iter_peek_value(&at));
        lua_setfield(L, -2, json_object_iter_peek_name(&at));
    }
}

static void push_value(lua_State *L, json_object *value) {
    luaL_checkstack(L, 3, NULL);
    switch (json_object_get_type(value)) {
    case json_type_null:
        lua_pushvalue(L, NULL_INDEX);
        break;
    case json_type_boolean:
        lua_pushboolean(L, json_object_get_boolean(value));
        break;
    case json_type_int:
        if (json_object_get_uint64(value) > INT64_MAX)
            lua_pushnumber(L, (double)json_object_get_uint64(value));
        else
            lua_pushinteger(L, json_object_get_int64(value));
        break;
    case json_type_double:
        lua_pushnumber(L, json_object_get_double(value));
        break;
    case json_type_string:
        lua_pushlstring(L, json_object_get_string(value),
                        (size_t)json_object_get_string_len(value));
        break;
    case json_type_array:
        push_array(L, value);
        break;
    case json_type_object:
        push_object(L, value);
        break;
    }
}

// An upper bound: it also counts the commas and brackets inside strings.
static size_t count_values(const char *text, size_t size) {
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += text[i] == ',' || text[i] == '[' || text[i] == '{';
    return count;
}

// `text` has a NUL after it, which tells json-c where a bare number ends.
static struct error *parse(const char *text, size_t size, json_object **document) {
    if (size > MAX_SIZE || count_values(text, size) > MAX_VALUES)
        return error_new("limit", "JSON is limited to %d MiB and %d values", MAX_SIZE >> 20,
                         MAX_VALUES);
    json_tokener *tokener = json_tokener_new_ex(MAX_DEPTH);
    if (!tokener)
        return error_new("ENOMEM", "out of memory");
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    *document = json_tokener_parse_ex(tokener, text, (int)size + 1);
    enum json_tokener_error problem = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);
    if (problem == json_tokener_error_depth)
        return error_new("limit", "JSON is limited to %d levels of nesting", MAX_DEPTH);
    if (problem == json_tokener_success && end < size)
        problem = json_tokener_error_parse_unexpected;
    if (problem != json_tokener_success)
        return error_new("malformed", "not JSON: %s at byte %zu", json_tokener_error_desc(problem),
                         end < size ? end : size);
    return NULL;
}

static int decode(lua_State *L) {
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    luaL_checktype(L, ARRAY_METATABLE_INDEX, LUA_TTABLE);
    size_t skip = text_starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    json_object **document = bind_new_handle(L, &document_class);
    struct error *error = parse(text + skip, size - skip, document);
    if (error)
        return bind_failure(L, error);
    push_value(L, *document);
    bind_close_handle(L, -2, &document_class);
    return 1;
}

static void append_valid_utf8(struct buffer *out, const char *bytes, size_t size) {
    static const uint32_t replacement_character = 0xfffd;
    for (size_t at = 0; at < size;) {
        size_t length = text_utf8_length(bytes + at, size - at);
        if (length)
            buffer_append(out, bytes + at, length);
        else
            text_append_code_point(out, replacement_character);
        at += length ? length : 1;
    }
}

// JSON is read on terminals too, and json-c escapes only the characters below U+0020.
static void append_without_controls(struct buffer *out, const char *valid) {
    size_t size = strlen(valid), copied = 0;
    for (size_t at = 0, length; (length = text_utf8_length(valid + at, size - at)); at += length) {
        uint32_t code_point = text_code_point(valid + at, length);
        if (text_is_control(code_point)) {
            buffer_append(out, valid + copied, at - copied);
            buffer_printf(out, "\\u%04x", code_point);
            copied = at + length;
        }
    }
    buffer_append(out, valid + copied, size - copied);
}

static int quote(lua_State *L) {
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    luaL_argcheck(L, size <= MAX_SIZE, 1, "is too long for JSON");
    struct buffer *text = bind_new_buffer(L);
    append_valid_utf8(text, bytes, size);
    json_object *string = json_object_new_string_len(buffer_text(text), (int)text->size);
    const char *quoted =
        string ? json_object_to_json_string_ext(string, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
    text->size = 0;
    if (quoted)
        append_without_controls(text, quoted);
    json_object_put(string);
    if (!text->size)
        return luaL_error(L, "not enough memory");
    bind_finish_buffer(L);
    return 1;
}

int bind_open_json(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"decode", decode},
        {"quote", quote},
        {0},
    };
    luaL_newlib(L, functions);
    return 1;
}
