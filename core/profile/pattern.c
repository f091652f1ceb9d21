#include "profile/pattern.h"

#include <ctype.h>
#include <string.h>

static bool matches_span(const char *pattern, const char *text, const char *end) {
    const char *after_star = NULL, *retry = NULL;
    while (text < end) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if (*pattern == '?' || *pattern == *text) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

bool pattern_matches(const char *pattern, const char *text) {
    bool can_start = *pattern == *text || *pattern == '*' || *pattern == '?';
    return can_start && matches_span(pattern, text, text + strlen(text));
}

static const char *before_line(const char *name, const char *end) {
    const char *at = end;
    while (at > name && isdigit((unsigned char)at[-1]))
        at--;
    return at < end && at > name && at[-1] == ':' ? at - 1 : end;
}

// The last pair of parentheses, unless a name follows it, as in Go's "main.(*Server).run".
static const char *before_parameters(const char *name, const char *end) {
    const char *last = memrchr(name, ')', (size_t)(end - name));
    if (!last || (last + 1 < end && last[1] != ' ' && last[1] != '['))
        return end;
    size_t depth = 0;
    for (const char *at = last; at > name; at--) {
        depth += *at == ')';
        if (*at == '(' && --depth == 0)
            return at;
    }
    return end;
}

size_t pattern_bare_size(const char *name) {
    return (size_t)(before_parameters(name, before_line(name, name + strlen(name))) - name);
}

bool pattern_matches_function(const char *pattern, const char *name) {
    const char *end = name + strlen(name);
    // The diagnosis tries many patterns on every function, and nearly all fail this quick test.
    const char *first_word = pattern + strspn(pattern, "*?");
    if (!memmem(name, (size_t)(end - name), first_word, strcspn(first_word, "*?")))
        return false;

    const char *line = before_line(name, end);
    const char *parameters = before_parameters(name, line);
    size_t depth = 0; // inside type arguments or a label such as "[unknown libc.so]"
    for (const char *start = name; start < parameters; start++) {
        bool starts_part = start == name || (!depth && strchr(".:/", start[-1]));
        if (starts_part &&
            (matches_span(pattern, start, end) || matches_span(pattern, start, line) ||
             matches_span(pattern, start, parameters)))
            return true;
        // A leading star has covered every later start.
        if (*pattern == '*')
            return false;
        depth += *start == '<' || *start == '[';
        depth -= depth && (*start == '>' || *start == ']');
    }
    return false;
}
