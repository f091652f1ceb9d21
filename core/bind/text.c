#include "base/text.h"

#include <nettle/base64.h>
#include <unistr.h>
#include <uniwidth.h>

#include "bind/bind.h"

static int printable(lua_State *L) {
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    text_append_printable(bind_new_buffer(L), bytes, size);
    bind_finish_buffer(L);
    return 1;
}

static int without_mark(lua_State *L) {
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    lua_pushlstring(L, bytes + text_mark_size(bytes), size - text_mark_size(bytes));
    return 1;
}

static int fit(lua_State *L) {
    size_t size, at = 0;
    const char *bytes = luaL_checklstring(L, 1, &size);
    lua_Integer room = luaL_optinteger(L, 2, LUA_MAXINTEGER), width = 0;
    while (at < size) {
        ucs4_t character;
        int length = u8_mbtouc(&character, (const uint8_t *)bytes + at, size - at);
        int cells = u32_width(&character, 1, "UTF-8");
        if (width + cells > room)
            break;
        width += cells;
        at += (size_t)length;
    }
    lua_pushinteger(L, width);
    lua_pushlstring(L, bytes, at);
    return 2;
}

static int from_utf16(lua_State *L) {
    size_t size;
    // Lua aligns its strings, and both architectures are little-endian.
    const uint16_t *units = (const void *)luaL_checklstring(L, 1, &size);
    const uint16_t *bad = u16_check(units, size / 2);
    size_t count = bad ? (size_t)(bad - units) : size / 2, room = count * 3;
    struct buffer *out = bind_new_buffer(L);
    u16_to_u8(units, count, (uint8_t *)buffer_reserve(out, room), &room);
    out->size = room;
    bind_finish_buffer(L);
    lua_pushboolean(L, count * 2 == size);
    return 2;
}

static int to_utf16(lua_State *L) {
    size_t size;
    const uint8_t *text = (const uint8_t *)luaL_checklstring(L, 1, &size);
    struct buffer *out = bind_new_buffer(L);
    luaL_argcheck(L, u8_to_u16(text, size, (void *)buffer_reserve(out, size * 2), &size), 1,
                  "is not UTF-8");
    out->size = size * 2;
    bind_finish_buffer(L);
    return 1;
}

static int base64(lua_State *L) {
    size_t size;
    const uint8_t *bytes = (const uint8_t *)luaL_checklstring(L, 1, &size);
    struct buffer *out = bind_new_buffer(L);
    base64_encode_raw(buffer_reserve(out, BASE64_ENCODE_RAW_LENGTH(size)), size, bytes);
    out->size = BASE64_ENCODE_RAW_LENGTH(size);
    bind_finish_buffer(L);
    return 1;
}

const luaL_Reg bind_text_module[] = {
    {"base64", base64},
    {"fit", fit},
    {"from_utf16", from_utf16},
    {"printable", printable},
    {"to_utf16", to_utf16},
    {"without_mark", without_mark},
    {0},
};
