#include "base/memory.h"
#include "bind/bind.h"
#include "bolt/flow.h"
#include "bolt/locator.h"
#include "bolt/traits.h"

static void release_traits(void *state) {
    bolt_traits_free(state);
}

static const struct bind_class traits_class = {"BoltTraits", sizeof(struct bolt_traits), NULL,
                                               release_traits};

static void push_section(lua_State *L, const struct bolt_section *section) {
    const GElf_Shdr *header = &section->header;
    lua_newtable(L);
    bind_set_integer(L, "address", (lua_Integer)header->sh_addr);
    bind_set_integer(L, "offset", (lua_Integer)header->sh_offset);
    bind_set_integer(L, "size", (lua_Integer)header->sh_size);
    bind_set_boolean(L, "is_loaded", (header->sh_flags & SHF_ALLOC) != 0);
    bind_set_boolean(L, "is_compressed", (header->sh_flags & SHF_COMPRESSED) != 0);
    bind_set_boolean(L, "is_data", header->sh_type == SHT_PROGBITS || header->sh_type == SHT_NOTE);
}

static int inspect(lua_State *L) {
    struct bolt_traits *traits = bind_new_handle(L, &traits_class);
    struct error *error = bolt_traits_read(bind_take_fd(L, 1), traits);
    if (error)
        return bind_failure(L, error);
    lua_newtable(L);
    bind_set_boolean(L, "bolted", traits->bolted);
    bind_set_boolean(L, "has_symbols", traits->has_symbols);
    bind_set_boolean(L, "has_relocations", traits->has_relocations);
    bind_set_integer(L, "size", (lua_Integer)traits->end);
    lua_newtable(L);
    vector_each (section, &traits->sections) {
        push_section(L, section);
        lua_setfield(L, -2, section->name);
    }
    lua_setfield(L, -2, "sections");
    return 1;
}

static const struct bind_class locator_class;

static void push_name(lua_State *L, const struct bolt_function *function) {
    if (function->is_local)
        lua_pushfstring(L, "%s/%I", function->name, (lua_Integer)function->number);
    else
        lua_pushstring(L, function->name);
}

static int locate(lua_State *L) {
    const struct bolt_locator *locator = bind_check_handle(L, 1, &locator_class);
    uint64_t offset;
    const struct bolt_function *function =
        bolt_locate(locator, (uint64_t)luaL_checkinteger(L, 2), &offset);
    if (!function)
        return 0;
    push_name(L, function);
    lua_pushinteger(L, (lua_Integer)offset);
    return 2;
}

static int sizes(lua_State *L) {
    const struct bolt_locator *locator = bind_check_handle(L, 1, &locator_class);
    lua_newtable(L);
    vector_each (function, &locator->original.functions) {
        push_name(L, function);
        lua_pushinteger(L, (lua_Integer)function->size);
        lua_rawset(L, -3);
    }
    return 1;
}

static int starts(lua_State *L) {
    const struct bolt_locator *locator = bind_check_handle(L, 1, &locator_class);
    lua_newtable(L);
    vector_each (function, &locator->original.functions)
        vector_each (segment, &locator->original.segments) {
            uint64_t distance = function->address - segment->p_vaddr;
            if (distance < segment->p_filesz && function->size <= segment->p_filesz - distance) {
                push_name(L, function);
                lua_pushinteger(L, (lua_Integer)(segment->p_offset + distance));
                lua_rawset(L, -3);
            }
        }
    return 1;
}

static void release(void *state) {
    bolt_locator_free(state);
}

static const luaL_Reg methods[] = {{"locate", locate}, {"sizes", sizes}, {"starts", starts}, {0}};
static const struct bind_class locator_class = {"BoltLocator", sizeof(struct bolt_locator), methods,
                                                release};

static struct error *read_binary(struct bolt_locator *locator, int fd, bool is_original) {
    SCOPED(elf_file_close) struct elf_file file;
    TRY(elf_file_open(&file, fd));
    return is_original ? bolt_locator_read_original(locator, &file)
                       : bolt_locator_read_optimised(locator, &file);
}

static int new_locator(lua_State *L) {
    bool translates = !lua_isnoneornil(L, 2);
    lua_settop(L, 2);
    struct bolt_locator *locator = bind_new_handle(L, &locator_class);
    for (int index = 1; index <= 1 + translates; index++) {
        struct error *error = read_binary(locator, bind_take_fd(L, index), index == 1);
        if (error) {
            bind_close_handle(L, 3, &locator_class);
            bind_failure(L, error);
            lua_pushinteger(L, index);
            return 3;
        }
    }
    return 1;
}

struct inference {
    struct id_map samples;
    flow_branches branches;
};

static void release_inference(void *state) {
    struct inference *inference = state;
    id_map_free(&inference->samples);
    vector_free(&inference->branches);
}

static const struct bind_class inference_class = {"BoltInference", sizeof(struct inference), NULL,
                                                  release_inference};

static const char *const FLOW_KINDS[] = {[FLOW_ENTERS] = "enters",
                                         [FLOW_TAKEN] = "taken",
                                         [FLOW_FALLS] = "falls",
                                         [FLOW_RETURNS] = "returns"};

static int infer_flow(lua_State *L) {
    size_t size;
    const char *code = luaL_checklstring(L, 1, &size);
    luaL_checktype(L, 2, LUA_TTABLE);
    lua_settop(L, 2);
    struct inference *inference = bind_new_handle(L, &inference_class);
    for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1))
        id_map_set(&inference->samples, (uint64_t)lua_tointeger(L, -2),
                   (uint64_t)lua_tointeger(L, -1));
    flow_infer((const uint8_t *)code, size, &inference->samples, &inference->branches);
    lua_createtable(L, (int)inference->branches.count, 0);
    vector_each (branch, &inference->branches) {
        lua_createtable(L, 0, 4);
        bind_set_text(L, "kind", FLOW_KINDS[branch->kind]);
        bind_set_integer(L, "from", branch->from);
        bind_set_integer(L, "to", branch->to);
        lua_pushnumber(L, branch->rate);
        lua_setfield(L, -2, "rate");
        lua_rawseti(L, -2, branch - inference->branches.items + 1);
    }
    bind_close_handle(L, 3, &inference_class);
    return 1;
}

const luaL_Reg bind_bolt_module[] = {
    {"inspect", inspect}, {"locator", new_locator}, {"infer_flow", infer_flow}, {0}};
