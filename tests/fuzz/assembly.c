// A .NET assembly or single-file program. What begins at its last "BSJB" is also given as its PDB.
#include <string.h>

#include "../runtime/dotnet/assembly_questions.h"
#include "fuzz.h"

static int last_metadata(struct fuzz_input input) {
    for (size_t size = 4; size <= input.size; size++)
        if (memcmp(input.bytes + input.size - size, "BSJB", 4) == 0)
            return fuzz_file(input.bytes + input.size - size, size);
    return -1;
}

void fuzz_assembly(struct fuzz_input input) {
    struct assembly *assembly;
    struct error *error = assembly_open_file(dup(input.fd), input.size / 2, &assembly);
    REQUIRE(!error == !!assembly);
    error_free(error);
    if (!assembly)
        return;
    pdb_open(assembly, last_metadata(input));
    REQUIRE(!ask_everything(assembly, assembly, (uint32_t)input.size / 256).is_unsound);
    assembly_close(assembly);
}
