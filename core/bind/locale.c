// libarchive and libedit ask the C library how text is encoded. A static program has no locale but
// "C" unless the node lends it one, so these answer instead: it is always UTF-8.
// The Makefile's ALWAYS_UTF8 names each one to the linker.

#include <langinfo.h>

#define REPLACES(name) __asm__("__wrap_" #name)

char *real_locale_item(nl_item item) __asm__("__real_nl_langinfo");
const char *locale_item(nl_item item) REPLACES(nl_langinfo);
const char *locale_item(nl_item item) {
    return item == CODESET ? "UTF-8" : real_locale_item(item);
}
