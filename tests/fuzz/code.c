// Machine code, and the files that describe it.
#include <fcntl.h>

#include "base/memory.h"
#include "elf/elf_facts.h"
#include "fuzz.h"
#include "symbols/kallsyms.h"
#include "unwind/cfi.h"
#include "unwind/instruction.h"
#include "unwind/trace.h"

enum {
    PROBES = 256,
    CODE_START = 0x10000
};

static void step_by_table(struct cfi_table *table, uint64_t address, struct fuzz_input input) {
    const struct cfi_row *row = cfi_table_find(table, address);
    struct stack_copy stack = {(const uint8_t *)input.bytes, CODE_START, input.size, false, 0};
    struct frame frame = {.interrupted = true}, caller;
    frame.registers[REGISTER_SP] = frame.registers[REGISTER_FP] = CODE_START + 64;
    frame.registers[REGISTER_PC] = address;
    if (row)
        (void)cfi_step(table, row, &frame, &stack, &caller);
}

void fuzz_elf(struct fuzz_input input) {
    struct elf_image *image;
    struct error *error = elf_image_open(fcntl(input.fd, F_DUPFD_CLOEXEC, 0), &image);
    if (error) {
        error_free(error);
        return;
    }
    struct cfi_table *table = cfi_table_new(image);
    struct cfi_table *debug_table = cfi_table_new_for_debugging(image);
    uint64_t address, start, end;
    for (uint64_t offset = 0; offset < input.size; offset += input.size / PROBES + 1) {
        if (!elf_image_address_of_offset(image, offset, &address))
            continue;
        struct elf_function function;
        if (elf_image_find_function(image, address, &function))
            REQUIRE(function.start <= address && address < function.end && function.name);
        if (elf_image_find_bounds(image, address, &start, &end))
            REQUIRE(start <= address && address < end);
        step_by_table(table, address, input);
        step_by_table(debug_table, address, input);
    }
    (void)elf_image_find_symbol(image, "main", &address);
    (void)elf_image_entry_point(image);
    cfi_table_free(table);
    cfi_table_free(debug_table);
    elf_image_close(image);
}

void fuzz_kallsyms(struct fuzz_input input) {
    uint64_t text = kallsyms_text_start(input.fd);
    REQUIRE(lseek(input.fd, 0, SEEK_SET) == 0);
    int modules = fuzz_file(input.bytes, input.size);
    struct kallsyms *table;
    struct error *error = kallsyms_read(input.fd, modules, &table);
    close(modules);
    if (error) {
        error_free(error);
        return;
    }
    for (uint64_t probe = 0; probe < PROBES; probe++) {
        uint64_t address = text + probe * probe * probe;
        struct kernel_function function;
        if (kallsyms_find(table, address, &function))
            REQUIRE(function.start <= address && address < function.end && function.name);
    }
    kallsyms_free(table);
}

struct code {
    struct remote remote;
    struct fuzz_input input;
};

static bool read_code(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    const struct fuzz_input *input = &((struct code *)remote)->input;
    uint64_t offset = address - CODE_START;
    if (offset > input->size || size > input->size - offset)
        return false;
    memcpy(bytes, input->bytes + offset, size);
    return true;
}

static void decode_and_trace(const struct instruction_set *set, struct fuzz_input input) {
    struct instruction instruction;
    if (set->decode((const uint8_t *)input.bytes, input.size, &instruction))
        REQUIRE(instruction.length > 0 && instruction.length <= input.size);
    struct code code = {{read_code}, input};
    uint64_t end = CODE_START + input.size;
    for (uint64_t pc = CODE_START; pc < end; pc += (input.size / 32 + 1) * ARM64_LENGTH) {
        struct trace_request request = {
            .set = set, .code = &code.remote, .pc = pc, .start = CODE_START, .end = end};
        REQUIRE(trace_to_return(&request).base <= REGISTER_NONE);
        (void)set->follows_call(&code.remote, pc);
    }
}

void fuzz_instructions(struct fuzz_input input) {
    decode_and_trace(&X86_INSTRUCTIONS, input);
    decode_and_trace(&ARM64_INSTRUCTIONS, input);
}
