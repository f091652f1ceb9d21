// OpenJ9's description of its own structures, j9ddr.dat.
#include <string.h>

#include "../runtime/openj9/layout_fields.h"
#include "fuzz.h"

void fuzz_j9ddr(struct fuzz_input input) {
    struct j9_layout layout;
    memset(&layout, 0xff, sizeof layout);
    struct error *error = j9_layout_parse(input.bytes, input.size, &layout);
    REQUIRE(!error || strcmp(error->code, "unsupported") == 0);
    for (size_t index = 0; !error && index < COUNT_OF(LAYOUT_FIELDS); index++)
        REQUIRE(*layout_number(&layout, &LAYOUT_FIELDS[index]) <= 1 << 20);
    error_free(error);
}
