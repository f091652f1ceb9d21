// The A64 decoder and the tracer, against binutils' reading of Debian's arm64 C library.
#include "support.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "runtime/hotspot/jvm_machine.h"
#include "unwind/trace.h"

#define NOP 0xd503201fU
#define RET 0xd65f03c0U
#define LIBRARY " $(aarch64-linux-gnu-gcc -print-file-name=libc.so.6)"

struct code {
    struct remote remote;
    struct buffer bytes; // from address 0
};

static bool read_code(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    const struct buffer *all = &((struct code *)remote)->bytes;
    bool inside = address <= all->size && size <= all->size - address;
    if (inside)
        memcpy(bytes, all->bytes + address, size);
    return inside;
}

static FILE *start(const char *command) {
    return popen(command, "r"); // NOLINT(cert-env33-c)
}

static struct code output_of(const char *command) {
    struct code code = {.remote = {read_code}};
    FILE *output = start(command);
    for (size_t got = 1; got; code.bytes.size += got)
        got = fread(buffer_reserve(&code.bytes, 65536), 1, 65536, output);
    assert_int_equal(pclose(output), 0);
    return code;
}

static struct code assemble(const char *source) {
    SCOPED(buffer_free) struct buffer command = {0};
    buffer_printf(&command,
                  "file=$(mktemp) && echo '%s' | aarch64-linux-gnu-as -march=armv8.5-a -o $file && "
                  "aarch64-linux-gnu-objcopy -O binary $file && cat $file && rm $file",
                  source);
    return output_of(buffer_text(&command));
}

static struct return_rule trace(struct code *code, uint64_t pc, uint64_t from, uint64_t to) {
    return trace_to_return(
        &(struct trace_request){&ARM64_INSTRUCTIONS, &code->remote, pc, from, to, NULL, NULL});
}

static bool is_one_of(const char *mnemonic, const char *list) {
    char word[40];
    snprintf(word, sizeof word, " %.32s ", mnemonic);
    return strstr(list, word);
}

static bool agrees(const struct instruction *decoded, uint64_t address, const char *mnemonic,
                   const char *operands) {
    enum operation operation = decoded->operation;
    bool branches = text_starts_with(mnemonic, "b.") || is_one_of(mnemonic, " cbz cbnz tbz tbnz ");
    if ((operation == OPERATION_CALL) != is_one_of(mnemonic, " bl blr ") ||
        (operation == OPERATION_RETURN) != is_one_of(mnemonic, " ret ") ||
        (operation == OPERATION_JUMP) != is_one_of(mnemonic, " b ") ||
        (operation == OPERATION_JUMP_INDIRECT) != is_one_of(mnemonic, " br ") ||
        (operation == OPERATION_BRANCH) != branches)
        return false;
    char text[40];
    if (branches || operation == OPERATION_JUMP) {
        snprintf(text, sizeof text, "%" PRIx64 " <",
                 address + ARM64_LENGTH + (uint64_t)(int64_t)decoded->value);
        return strstr(operands, text);
    }
    if (decoded->step && decoded->base == ARM64_SP) {
        snprintf(text, sizeof text, decoded->value ? "[sp, #%d]!" : "[sp], #%d", decoded->step);
        return strstr(operands, text);
    }
    bool sets_sp = text_starts_with(operands, "sp,") && !is_one_of(mnemonic, " cmp cmn ");
    bool steps_sp =
        strstr(operands, "[sp],") || (strstr(operands, "[sp") && strstr(operands, "]!"));
    return !steps_sp && sets_sp == (decoded->subject == ARM64_SP);
}

TEST(control_flow_and_the_stack_pointer_agree_with_objdump) {
    FILE *listing = start("aarch64-linux-gnu-objdump -d" LIBRARY);
    char line[1024], mnemonic[32];
    unsigned count = 0;
    while (fgets(line, sizeof line, listing)) {
        char *at;
        uint64_t address = strtoull(line, &at, 16);
        if (!text_starts_with(at, ":\t"))
            continue;
        uint32_t word = (uint32_t)strtoul(at + 2, &at, 16);
        at += strspn(at, " \t");
        int length = (int)strcspn(at, "\t\n");
        snprintf(mnemonic, sizeof mnemonic, "%.*s", length, at);
        struct instruction decoded;
        assert_true(ARM64_INSTRUCTIONS.decode((const uint8_t *)&word, sizeof word, &decoded));
        if (!agrees(&decoded, address, mnemonic, at + length + 1))
            fail_msg("%s", line);
        count++;
    }
    assert_int_equal(pclose(listing), 0);
    assert_true(count > 100000);
}

struct tally {
    struct code code;
    uint64_t start, end; // of the function
    size_t link_column;
    unsigned all, found;
};

static const char *word_at(const char *line, size_t index) {
    for (line += strspn(line, " "); index--; line += strspn(line, " "))
        line += strcspn(line, " ");
    return line;
}

// "0000000000027244 sp+16    c-16  c-8": from there to `end`, the frame has that size, and the
// return address that slot. While slot and register both hold it, either may be named.
static void compare_row(struct tally *tally, const char *row, uint64_t end) {
    char *at;
    uint64_t pc = strtoull(row, &at, 16);
    if (!text_starts_with(at, " sp+"))
        return;
    long size = strtol(at + 4, &at, 10), slot = 0;
    const char *cell = word_at(row, tally->link_column);
    if (*cell == 'c')
        slot = strtol(cell + 1, NULL, 10);
    for (; pc < end; pc += ARM64_LENGTH) {
        uint32_t word = 0;
        remote_read(&tally->code.remote, pc, &word, sizeof word);
        if (word == NOP) // padding is never run
            continue;
        struct return_rule rule = trace(&tally->code, pc, tally->start, tally->end);
        tally->all++;
        if (rule.base != ARM64_SP || rule.assumes_tail_call)
            continue;
        tally->found++;
        if (rule.offset != size || (rule.saved_pc && slot && rule.saved_pc != slot))
            fail_msg("at %" PRIx64 ", %d and %d against %s", pc, rule.offset, rule.saved_pc, row);
    }
}

TEST(traced_frames_agree_with_the_unwind_table) {
    struct tally tally = {.code = output_of("cat" LIBRARY)};
    FILE *listing =
        start("aarch64-linux-gnu-readelf --debug-dump=frames-interp,no-follow-links" LIBRARY);
    char line[1024], row[1024] = "";
    while (fgets(line, sizeof line, listing)) {
        char *range = strstr(line, " pc=");
        for (size_t index = 0; text_starts_with(line, "   LOC") && *word_at(line, index); index++)
            if (text_starts_with(word_at(line, index), "ra "))
                tally.link_column = index;
        bool is_row = strspn(line, "0123456789abcdef") == 16;
        compare_row(&tally, row, is_row ? strtoull(line, NULL, 16) : tally.end);
        snprintf(row, sizeof row, "%s", is_row ? line : "");
        if (range || strstr(line, " CIE ")) {
            tally.start = range ? strtoull(range + 4, &range, 16) : 0;
            tally.end = range ? strtoull(range + 2, NULL, 16) : 0;
        }
    }
    assert_int_equal(pclose(listing), 0);
    buffer_free(&tally.code.bytes);
    assert_true(tally.all > 100000);
    assert_true(tally.found > tally.all * 9 / 10);
}

// Each instruction has its frame's size and the slot of its return address, or 0 for the register.
static void expect_frames(const char *source, const int32_t (*expected)[2], size_t count) {
    struct code code = assemble(source);
    assert_int_equal(code.bytes.size, count * ARM64_LENGTH);
    for (size_t index = 0; index < count; index++) {
        struct return_rule rule = trace(&code, index * ARM64_LENGTH, 0, code.bytes.size);
        assert_int_equal(rule.base, ARM64_SP);
        assert_int_equal(rule.offset, expected[index][0]);
        assert_int_equal(rule.saved_pc, expected[index][1]);
        assert_int_equal(rule.saved_fp, rule.saved_pc ? rule.saved_pc - WORD : 0);
        assert_true(rule.saved_pc || rule.pc_register == ARM64_LINK);
    }
    buffer_free(&code.bytes);
}

TEST(each_instruction_of_a_compiled_java_method_has_its_own_rule) {
    static const int32_t expected[][2] = {{0, 0},   {0, 0},  {0, 0}, {48, 0}, {48, -8}, {48, -8},
                                          {48, -8}, {48, 0}, {0, 0}, {0, 0},  {0, 0},   {0, 0}};
    expect_frames("sub x9,sp,#0x14,lsl 12; str xzr,[x9]; sub sp,sp,48; stp x29,x30,[sp,32];"
                  "mov x30,x1; bl .+4096; ldp x29,x30,[sp,32]; add sp,sp,48;"
                  "ldr x8,[x28,832]; cmp sp,x8; b.hi .+4096; ret",
                  expected, COUNT_OF(expected));
}

TEST(a_signed_frame_has_its_record_at_the_bottom) {
    static const int32_t expected[][2] = {{0, 0}, {0, 0}, {64, -56}, {64, -56}, {64, -56}, {0, 0}};
    expect_frames("paciasp; stp x29,x30,[sp,-64]!; mov x29,sp; blr x1; ldp x29,x30,[sp],64; retaa",
                  expected, COUNT_OF(expected));
}

TEST(a_frame_may_be_sized_by_a_register_and_never_by_an_unknown_one) {
    struct code code = assemble("ldp x29,x30,[sp]; mov x12,8016; add sp,sp,x12; ret");
    assert_int_equal(trace(&code, 0, 0, 16).offset, 8016);
    assert_int_equal(trace(&code, 8, 0, 16).base, REGISTER_NONE);
    assert_false(arm64_is_in_prologue_or_epilogue(&code.remote, 0));
    assert_true(arm64_is_in_prologue_or_epilogue(&code.remote, 8));
    buffer_free(&code.bytes);
}

TEST(a_call_spoils_the_link_register) {
    struct code code = assemble("bl .+4096; ret");
    assert_int_equal(trace(&code, 0, 0, 8).base, REGISTER_NONE);
    assert_true(ARM64_INSTRUCTIONS.follows_call(&code.remote, 4));
    assert_false(ARM64_INSTRUCTIONS.follows_call(&code.remote, 8));
    buffer_free(&code.bytes);
}

static void expect_range(const frameless_ranges *ranges, size_t index, uint64_t first,
                         uint64_t last, unsigned stage, uint8_t sp_register) {
    assert_true(index < ranges->count);
    const struct frameless_range *range = &ranges->items[index];
    assert_int_equal(range->start, first * ARM64_LENGTH);
    assert_int_equal(range->end, (last + 1) * ARM64_LENGTH);
    assert_int_equal(range->stage, stage);
    assert_int_equal(range->sp_register, sp_register);
}

TEST(the_interpreters_entry_and_exit_are_found_in_its_code) {
    struct code code = assemble("and sp,x8,-16; stp x20,x22,[sp,-96]!; stp xzr,x12,[sp,48];"
                                "stp x29,x30,[sp,80]; add x29,sp,80; stp xzr,x19,[sp,64]; br x9;"
                                "mov sp,x29; ldp x29,x30,[sp],16; and sp,x20,-16; ret");
    struct interpreter_image image = {(const uint8_t *)code.bytes.bytes, 0, code.bytes.size};
    frameless_ranges ranges = {0};
    ARM64_JVM.find_entry(&image, 0, image.size, &ranges);
    ARM64_JVM.find_exits(&image, &ranges);
    assert_int_equal(ranges.count, 4);
    expect_range(&ranges, 0, 0, 4, BEFORE_FRAME, 19);
    expect_range(&ranges, 1, 5, 5, FILLING_FRAME, 19);
    expect_range(&ranges, 2, 8, 8, ONLY_FRAME_RECORD, 20);
    expect_range(&ranges, 3, 9, 10, AFTER_FRAME, 20);
    vector_free(&ranges);
    buffer_free(&code.bytes);
}

TEST(random_words_give_only_rules_that_name_real_registers) {
    uint64_t seed = 7;
    unsigned found = 0;
    for (int round = 0; round < 5000; round++) {
        uint32_t words[32];
        for (size_t index = 0; index < COUNT_OF(words); index++)
            words[index] = random_below(&seed, 12) ? (uint32_t)random_next(&seed) : RET;
        struct code code = {{read_code}, {.bytes = (char *)words, .size = sizeof words}};
        struct return_rule rule = trace(&code, 0, 0, sizeof words);
        found += rule.base != REGISTER_NONE;
        assert_true(rule.base == REGISTER_NONE ||
                    (rule.base <= ARM64_SP && rule.pc_register <= ARM64_SP));

        struct interpreter_image image = {(const uint8_t *)words, 0, sizeof words};
        frameless_ranges ranges = {0};
        ARM64_JVM.find_entry(&image, 0, image.size, &ranges);
        ARM64_JVM.find_exits(&image, &ranges);
        vector_each (range, &ranges)
            assert_true(range->end <= image.size && range->sp_register <= ARM64_SP);
        vector_free(&ranges);
    }
    assert_in_range(found, 1, 4999);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(control_flow_and_the_stack_pointer_agree_with_objdump),
        cmocka_unit_test(traced_frames_agree_with_the_unwind_table),
        cmocka_unit_test(each_instruction_of_a_compiled_java_method_has_its_own_rule),
        cmocka_unit_test(a_signed_frame_has_its_record_at_the_bottom),
        cmocka_unit_test(a_frame_may_be_sized_by_a_register_and_never_by_an_unknown_one),
        cmocka_unit_test(a_call_spoils_the_link_register),
        cmocka_unit_test(the_interpreters_entry_and_exit_are_found_in_its_code),
        cmocka_unit_test(random_words_give_only_rules_that_name_real_registers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
