// Replaces the C library's locale functions with ones that always use UTF-8, for libarchive and
// libedit. A static program has only the "C" locale, unless it finds locale files on the node.
// The Makefile's ALWAYS_UTF8 names each one to the linker.

#include <langinfo.h>
#include <stdlib.h>
#include <wchar.h>

#include <unictype.h>
#include <unistr.h>
#include <uniwidth.h>

#define REPLACES(name) __asm__("__wrap_" #name)

char *real_locale_item(nl_item item) __asm__("__real_nl_langinfo");
const char *locale_item(nl_item item) REPLACES(nl_langinfo);
const char *locale_item(nl_item item) {
    return item == CODESET ? "UTF-8" : real_locale_item(item);
}

int is_printable(wint_t character) REPLACES(iswprint);
int is_printable(wint_t character) {
    return uc_is_print(character);
}

int width_of(wchar_t character) REPLACES(wcwidth);
int width_of(wchar_t character) {
    return uc_width((ucs4_t)character, "UTF-8");
}

int encode(char *bytes, wchar_t character) REPLACES(wctomb);
int encode(char *bytes, wchar_t character) {
    return bytes ? u8_uctomb((uint8_t *)bytes, (ucs4_t)character, 4) : 0;
}

size_t encode_with_state(char *bytes, wchar_t character, const void *state) REPLACES(wcrtomb);
size_t encode_with_state(char *bytes, wchar_t character, const void *state) {
    (void)state;
    return (size_t)encode(bytes, character);
}

size_t decode(wchar_t *characters, const char *text, size_t room) REPLACES(mbstowcs);
size_t decode(wchar_t *characters, const char *text, size_t room) {
    const uint8_t *rest = (const uint8_t *)text;
    for (size_t count = 0;; count++) {
        ucs4_t next;
        rest = u8_next(&next, rest);
        if (characters && count == room)
            return count;
        if (characters)
            characters[count] = (wchar_t)next;
        if (!rest)
            return next ? (size_t)-1 : count;
    }
}
