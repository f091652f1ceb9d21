#include "elf/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

// Not base/memory.h: libiberty declares an xcalloc and an xstrdup of its own.
#include "base/text.h"

#define LONGEST_NAME ((size_t)32 << 10)
#define MOST_REFERENCES_WITH_PACKS 48
#define BASE_36 "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define BASE_62 BASE_36 "abcdefghijklmnopqrstuvwxyz"

typedef int demangler(const char *name, int options, demangle_callbackref emit, void *context);

struct output {
    struct buffer *text;
    size_t limit;
    jmp_buf too_long;
};

static size_t without_suffix(const char *name, size_t size, const char *suffix) {
    size_t length = strlen(suffix);
    return size > length && memcmp(name + size - length, suffix, length) == 0 ? size - length
                                                                              : size;
}

static size_t without_last_clone(const char *name, size_t size) {
    static const char *const plain[] = {".cold", ".localalias"};
    static const char *const numbered[] = {".cold.",  ".part.", ".isra.",   ".constprop.",
                                           ".clone.", ".llvm.", ".__uniq.", ".lto_priv."};
    size_t stem = size;
    while (stem && isdigit((unsigned char)name[stem - 1]))
        stem--;
    const char *const *suffixes = stem < size ? numbered : plain;
    for (size_t at = 0; at < (stem < size ? ARRAY_SIZE(numbered) : ARRAY_SIZE(plain)); at++) {
        size_t shorter = without_suffix(name, stem, suffixes[at]);
        if (shorter < stem)
            return shorter;
    }
    return size;
}

size_t demangle_length_without_clone(const char *name, size_t size) {
    if (!memchr(name, '.', size))
        return size;
    for (size_t shorter; (shorter = without_last_clone(name, size)) < size;)
        size = shorter;
    return size;
}

// Back references let a short name expand without end, and a jump is the only way to stop
// libiberty.
static void emit(const char *bytes, size_t size, void *context) {
    struct output *output = context;
    if (output->text->size + size > output->limit)
        longjmp(output->too_long, 1);
    buffer_append(output->text, bytes, size);
}

static bool expand(struct buffer *out, demangler *demangle, const char *name, int options) {
    struct output output = {.text = out, .limit = out->size + LONGEST_NAME};
    if (setjmp(output.too_long) == 0) {
        if (demangle(name, options, emit, &output))
            return true;
    }
    out->size = output.limit - LONGEST_NAME;
    return false;
}

// libiberty searches a parameter pack's pattern without printing, in time that can double with
// every two back references.
static bool has_costly_pack(const char *name) {
    if (!strstr(name, "Dp") && !strstr(name, "sp") && !strstr(name, "sZ"))
        return false;
    size_t references = 0;
    for (const char *at = name; (at = strchr(at, 'S')); at++)
        references += at[1 + strspn(at + 1, BASE_36)] == '_';
    return references > MOST_REFERENCES_WITH_PACKS;
}

// libiberty counts through the lifetimes that a Rust type binds, even 2^64 of them, at times
// without printing. The same letters turn up by chance in a crate's hash, which is never shown and
// so can be altered. Returns false if they stand anywhere else.
static bool disarm_lifetime_counts(char *name) {
    enum {
        HASH_SIZE = 13
    };
    for (char *at = name + 1; (at = strchr(at, 'G')); at++) {
        size_t digits = strspn(at + 1, BASE_62);
        if ((at[-1] != 'F' && at[-1] != 'D') || digits < 3 || at[1 + digits] != '_')
            continue;
        char *end = at + 1 + digits, *hash = end - name > HASH_SIZE ? end - HASH_SIZE : name;
        if (hash >= at || !memmem(hash, (size_t)(at - hash), "Cs", 2))
            return false;
        *at = 'H';
    }
    return true;
}

static bool append_expanded(struct buffer *out, char *name) {
    if (text_starts_with(name, "_R"))
        return disarm_lifetime_counts(name) && expand(out, rust_demangle_callback, name, 0);
    if (!text_starts_with(name, "_Z"))
        return false;
    // Rust's older names are also valid C++.
    return expand(out, rust_demangle_callback, name, 0) ||
           (!has_costly_pack(name) &&
            expand(out, cplus_demangle_v3_callback, name, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP));
}

void demangle_append(struct buffer *out, const char *name) {
    size_t size = demangle_length_without_clone(name, strlen(name));
    struct buffer stem = {0};
    buffer_append(&stem, name, size);
    if (!append_expanded(out, buffer_text(&stem)))
        buffer_append(out, name, size);
    buffer_free(&stem);
}
