// The prompt's line editor, libedit. Lua hands it one whole key at a time, so it never waits.
#include <stdio.h>

#include <histedit.h>
#include <unistr.h>

#include "bind/bind.h"

enum {
    MOST_REMEMBERED = 2000
};

struct editor {
    EditLine *line;
    History *history;
    FILE *complaints; // never read: a terminal that terminfo lacks is not an error
    struct buffer prompt;
    const uint8_t *unread;
    bool is_started;
};

static const struct bind_class editor_class;

static struct editor *owner(EditLine *line) {
    void *editor = NULL;
    el_get(line, EL_CLIENTDATA, &editor);
    return editor;
}

static char *prompt_of(EditLine *line) {
    return buffer_text(&owner(line)->prompt);
}

// A command that wants more than the key gets NULs, which make it give up.
static int next_character(EditLine *line, wchar_t *character) {
    struct editor *editor = owner(line);
    ucs4_t next;
    const uint8_t *rest = u8_next(&next, editor->unread);
    editor->unread = rest ? rest : editor->unread;
    *character = rest ? (wchar_t)next : 0;
    return 1;
}

static int configure(lua_State *L) {
    struct editor *editor = bind_check_handle(L, 1, &editor_class);
    const char **words = bind_check_texts(L, 2, 8);
    luaL_argcheck(L, el_parse(editor->line, (int)lua_rawlen(L, 2), words) == 0, 2, "was refused");
    return 0;
}

static int remember(lua_State *L) {
    struct editor *editor = bind_check_handle(L, 1, &editor_class);
    history(editor->history, &(HistEvent){0}, H_ENTER, bind_check_text(L, 2));
    return 0;
}

static int start(lua_State *L) {
    struct editor *editor = bind_check_handle(L, 1, &editor_class);
    editor->prompt.size = 0;
    buffer_append_text(&editor->prompt, bind_check_text(L, 2));
    el_set(editor->line, EL_UNBUFFERED, 1);
    editor->is_started = true;
    return 0;
}

static int press(lua_State *L) {
    struct editor *editor = bind_check_handle(L, 1, &editor_class);
    // Before `start`, libedit would wait for a whole line.
    luaL_argcheck(L, editor->is_started, 1, "is not started");
    editor->unread = (const uint8_t *)luaL_checkstring(L, 2);
    el_wgets(editor->line, NULL);
    const LineInfo *line = el_line(editor->line);
    lua_pushlstring(L, line->buffer, (size_t)(line->lastchar - line->buffer));
    lua_pushinteger(L, line->cursor - line->buffer);
    return 2;
}

static int redraw(lua_State *L) {
    el_set(((struct editor *)bind_check_handle(L, 1, &editor_class))->line, EL_REFRESH);
    return 0;
}

static int stop(lua_State *L) {
    struct editor *editor = bind_check_handle(L, 1, &editor_class);
    el_set(editor->line, EL_UNBUFFERED, 0);
    el_set(editor->line, EL_PREP_TERM, 0);
    editor->is_started = false;
    return 0;
}

static void release(void *state) {
    struct editor *editor = state;
    el_end(editor->line);
    if (editor->history)
        history_end(editor->history);
    if (editor->complaints)
        (void)fclose(editor->complaints);
    buffer_free(&editor->prompt);
}

static const luaL_Reg methods[] = {{"configure", configure},
                                   {"remember", remember},
                                   {"start", start},
                                   {"press", press},
                                   {"redraw", redraw},
                                   {"stop", stop},
                                   {0}};
static const struct bind_class editor_class = {"Editor", sizeof(struct editor), methods, release};

static int open_editor(lua_State *L) {
    struct editor *editor = bind_new_handle(L, &editor_class);
    editor->history = history_init();
    editor->complaints = fmemopen(NULL, 1, "w");
    if (editor->history && editor->complaints)
        editor->line = el_init("jitprof", stdin, stderr, editor->complaints);
    if (!editor->line)
        return luaL_error(L, "not enough memory");
    history(editor->history, &(HistEvent){0}, H_SETSIZE, MOST_REMEMBERED);
    el_set(editor->line, EL_CLIENTDATA, editor);
    el_set(editor->line, EL_EDITOR, "emacs");
    el_set(editor->line, EL_HIST, history, editor->history);
    el_set(editor->line, EL_PROMPT, prompt_of);
    el_set(editor->line, EL_GETCFN, next_character);
    return 1;
}

const luaL_Reg bind_editor_module[] = {{"open", open_editor}, {0}};
