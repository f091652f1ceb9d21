#include <errno.h>
#include <stdlib.h>

#include <cJSON.h>
#include <unistr.h>

#include "base/text.h"
#include "base/vector.h"
#include "bind/bind.h"

enum {
    MAX_DEPTH = 200,
    MAX_SIZE = 64 << 20,
    MAX_VALUES = 2 << 20,
    NULL_INDEX = 2, // the arguments of decode
    ARRAY_METATABLE_INDEX = 3,
};

// cJSON's strings end at a NUL. So a NUL is replaced on its way through cJSON by this, which never
// occurs in UTF-8.
#define HIDDEN_NUL "\xffu0000"

struct document {
    struct buffer text;
    cJSON *tree;
    // cJSON keeps a number only as a double, so integers are read from where they stand in `text`.
    VECTOR(const char *) numbers;
    size_t numbers_taken;
};

static void release_document(void *state) {
    struct document *document = state;
    cJSON_Delete(document->tree);
    vector_free(&document->numbers);
    buffer_free(&document->text);
}

static const struct bind_class document_class = {
    .name = "JSON document",
    .size = sizeof(struct document),
    .release = release_document,
};

static void push_string(lua_State *L, const char *text) {
    luaL_Buffer out;
    luaL_buffinit(L, &out);
    for (const char *nul; (nul = strstr(text, HIDDEN_NUL)); text = nul + strlen(HIDDEN_NUL)) {
        luaL_addlstring(&out, text, (size_t)(nul - text));
        luaL_addchar(&out, '\0');
    }
    luaL_addstring(&out, text);
    luaL_pushresult(&out);
}

static void push_number(lua_State *L, const char *digits, double value) {
    char *end;
    errno = 0;
    long long integer = strtoll(digits, &end, 10);
    if (errno || strspn(end, ".eE") || end == digits)
        lua_pushnumber(L, value);
    else
        lua_pushinteger(L, integer);
}

static void push_value(lua_State *L, struct document *document, const cJSON *value) {
    luaL_checkstack(L, 4, NULL);
    if (cJSON_IsNull(value))
        lua_pushvalue(L, NULL_INDEX);
    else if (cJSON_IsBool(value))
        lua_pushboolean(L, cJSON_IsTrue(value));
    else if (cJSON_IsNumber(value))
        push_number(L, document->numbers.items[document->numbers_taken++], value->valuedouble);
    else if (cJSON_IsString(value))
        push_string(L, value->valuestring);
    else
        lua_newtable(L);
    lua_Integer count = 0;
    for (const cJSON *member = value->child; member; member = member->next) {
        if (member->string)
            push_string(L, member->string);
        else
            lua_pushinteger(L, ++count);
        push_value(L, document, member);
        lua_rawset(L, -3);
    }
    if (cJSON_IsArray(value)) {
        lua_pushvalue(L, ARRAY_METATABLE_INDEX);
        lua_setmetatable(L, -2);
    }
}

static struct error *malformed(const struct document *document, const char *at) {
    return error_new("malformed", "not JSON at byte %td", at - document->text.bytes);
}

// Checks the text against the limits, notes where its numbers are, and replaces its NULs.
static struct error *prepare(struct document *document) {
    int depth = 0, values = 0;
    bool is_in_string = false;
    char *at = buffer_text(&document->text);
    for (; *at; at++) {
        if (*at == '\\' && at[1]) {
            if (at[1] == 'u' && strspn(at + 2, "0123456789abcdefABCDEF") < 4)
                break; // cJSON would take it for a NUL
            if (text_starts_with(at, "\\u0000"))
                *at = HIDDEN_NUL[0];
            at++;
        } else if (*at == '"') {
            is_in_string = !is_in_string;
        } else if (!is_in_string) {
            depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
            values += *at == ',' || *at == '[' || *at == '{';
            if (*at == '-' || (*at >= '0' && *at <= '9')) {
                vector_push(&document->numbers, at);
                at += strspn(at + 1, "0123456789+-.eE");
            }
            if (depth > MAX_DEPTH || values > MAX_VALUES || document->numbers.count > MAX_VALUES)
                return error_new("limit", "JSON is limited to %d values and %d levels of nesting",
                                 MAX_VALUES, MAX_DEPTH);
        }
    }
    return at < document->text.bytes + document->text.size ? malformed(document, at) : NULL;
}

static struct error *parse(struct document *document, const char *text, size_t size) {
    if (size > MAX_SIZE)
        return error_new("limit", "JSON is limited to %d MiB", MAX_SIZE >> 20);
    buffer_append(&document->text, text, size);
    TRY(prepare(document));
    const char *end = document->text.bytes;
    document->tree = cJSON_ParseWithOpts(document->text.bytes, &end, true);
    return document->tree ? NULL : malformed(document, end);
}

static int decode(lua_State *L) {
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    luaL_checktype(L, ARRAY_METATABLE_INDEX, LUA_TTABLE);
    struct document *document = bind_new_handle(L, &document_class);
    struct error *error = parse(document, text, size);
    if (!error)
        push_value(L, document, document->tree);
    bind_close_handle(L, error ? -1 : -2, &document_class);
    return error ? bind_failure(L, error) : 1;
}

// JSON is read on terminals too, and cJSON escapes only the characters below U+0020.
static void append_without_controls(struct buffer *out, const char *quoted) {
    for (size_t size = strlen(quoted), at = 0, length; at < size; at += length) {
        ucs4_t character;
        length = (size_t)u8_mbtouc(&character, (const uint8_t *)quoted + at, size - at);
        if (quoted[at] == HIDDEN_NUL[0])
            buffer_append_char(out, '\\');
        else if (text_is_control(character))
            buffer_printf(out, "\\u%04x", character);
        else
            buffer_append(out, quoted + at, length);
    }
}

static int quote(lua_State *L) {
    size_t size;
    const uint8_t *bytes = (const uint8_t *)luaL_checklstring(L, 1, &size);
    luaL_argcheck(L, size <= MAX_SIZE, 1, "is too long for JSON");
    struct buffer *text = bind_new_buffer(L);
    for (size_t at = 0; at < size;) {
        ucs4_t character;
        at += (size_t)u8_mbtouc(&character, bytes + at, size - at);
        if (character)
            text_append_code_point(text, character);
        else
            buffer_append_text(text, HIDDEN_NUL);
    }
    char *quoted =
        cJSON_PrintUnformatted(&(cJSON){.type = cJSON_String, .valuestring = buffer_text(text)});
    if (!quoted)
        return luaL_error(L, "not enough memory");
    text->size = 0;
    append_without_controls(text, quoted);
    cJSON_free(quoted);
    bind_finish_buffer(L);
    return 1;
}

const luaL_Reg bind_json_module[] = {
    {"decode", decode},
    {"quote", quote},
    {0},
};
