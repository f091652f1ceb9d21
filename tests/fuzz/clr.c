// The memory of a .NET process, from address 0. It starts with the runtime's version, the address
// to name and the root of the ranges of code.
#include "base/cursor.h"
#include "base/memory.h"
#include "fuzz.h"
#include "runtime/dotnet/describe.h"
#include "runtime/dotnet/modules.h"

struct memory {
    struct remote remote;
    struct fuzz_input input;
};

// Zeros follow the input, as far as the end of a page.
static bool read_input(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    struct fuzz_input input = ((struct memory *)remote)->input;
    memset(bytes, 0, size);
    if (address < input.size)
        memcpy(bytes, input.bytes + address,
               size < input.size - address ? size : input.size - address);
    return address + size <= input.size + 4096;
}

void fuzz_clr(struct fuzz_input input) {
    struct memory memory = {{read_input}, input};
    struct cursor start = cursor_over(input.bytes, input.size);
    struct clr clr = {.layout = clr_layout_built_in(CLR_OLDEST + cursor_u32(&start) %
                                                                     (CLR_NEWEST - CLR_OLDEST + 1)),
                      .root = -1,
                      .live = &memory.remote,
                      .pages = &memory.remote,
                      .wants_lines = true};
    uint64_t pc = cursor_u32(&start);
    clr.layout.ranges = WORD;
    struct clr_section section;
    struct clr_code code = {0};
    if (clr_find_section(&clr, pc, &section) && clr_describe(&clr, &section, pc, &code)) {
        REQUIRE(code.symbol.name && code.symbol.start < code.symbol.end);
        REQUIRE(!clr_describe_line(&clr, pc, &code) || code.symbol.start == pc);
    }
    clr_code_free(&code);
    clr_close_modules(&clr);
    vector_free(&clr.sections);
}
