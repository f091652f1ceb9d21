#include "bind/profile_blame.h"

#include "profile/blame.h"

static void set_known(lua_State *L, const char *key, const char *text) {
    if (*text)
        bind_set_text(L, key, text);
}

// Pushes the table of the frame's function, from the list at `list`, or a new one.
static void push_function(lua_State *L, const struct profile *profile,
                          const struct profile_frame *frame, int list) {
    if (lua_rawgeti(L, list, frame->function + 1) != LUA_TNIL)
        return;
    lua_pop(L, 1);
    const struct profile_function *function = profile_function(profile, frame->function);
    lua_createtable(L, 0, 4);
    bind_set_text(L, "name", function->name);
    set_known(L, "module", function->module);
    bind_set_text(L, "kind", symbol_kind_name(frame->kind));
    lua_pushvalue(L, -1);
    lua_rawseti(L, list, frame->function + 1);
}

void bind_assign_owners(lua_State *L, struct profile *profile, int index) {
    profile->owners.count = 0;
    lua_newtable(L);
    int list = lua_gettop(L);
    for (uint32_t id = 0; id < profile->frames.entries.count; id++) {
        const struct profile_frame *frame = profile_frame(profile, id);
        enum activity activity = activity_of_frame(profile, frame);
        if (frame->kind == SYMBOL_STUB || frame->kind == SYMBOL_MARKER ||
            (activity != ACTIVITY_APPLICATION && activity != ACTIVITY_LIBRARY))
            continue;
        push_function(L, profile, frame, list);
        set_known(L, "file", frame->file);
        set_known(L, "loaded_from", frame->loaded_from);
        bind_set_boolean(L, "is_application", activity == ACTIVITY_APPLICATION);
        lua_pop(L, 1);
    }
    lua_pushvalue(L, index);
    lua_pushvalue(L, list);
    lua_call(L, 1, 0);
    for (uint32_t function = 0; function < profile->functions.entries.count; function++) {
        if (lua_rawgeti(L, list, function + 1) == LUA_TTABLE) {
            bool is_application = bind_field_boolean(L, list + 1, "is_application", false);
            profile_set_owner(profile, function,
                              is_application ? OWNER_APPLICATION : OWNER_LIBRARY);
        }
        lua_settop(L, list);
    }
}

static void release(void *state) {
    vector_free((blame_list *)state);
}

static const struct bind_class blame_class = {"Blame", sizeof(blame_list), NULL, release};

static void set_function(lua_State *L, const char *key, const struct profile *profile,
                         uint32_t frame, int functions) {
    if (frame == NO_FRAME)
        return;
    push_function(L, profile, profile_frame(profile, frame), functions);
    lua_setfield(L, -2, key);
}

void bind_push_blame(lua_State *L, const struct profile *profile, struct patterns focus) {
    blame_list *list = bind_new_handle(L, &blame_class);
    int owner = lua_gettop(L), functions = owner + 1;
    profile_blame(profile, focus, list);
    lua_newtable(L);
    lua_newtable(L);
    for (size_t index = 0; index < list->count; index++) {
        const struct blame *row = &list->items[index];
        lua_createtable(L, 0, 7);
        set_function(L, "method", profile, row->key.method, functions);
        set_function(L, "callee", profile, row->key.callee, functions);
        set_function(L, "leaf", profile, row->key.leaf, functions);
        set_function(L, "mark", profile, row->key.mark, functions);
        if (row->key.leaf != NO_FRAME)
            set_known(L, "includes", profile_frame(profile, row->key.leaf)->includes);
        bind_set_text(L, "activity", activity_name((enum activity)row->key.activity));
        bind_set_integer(L, "samples", (lua_Integer)row->amount.count);
        bind_set_integer(L, "weight", (lua_Integer)row->amount.weight);
        lua_rawseti(L, -2, (lua_Integer)index + 1);
    }
    bind_close_handle(L, owner, &blame_class);
}
