// The three formats are in Objects/lnotab_notes.txt and InternalDocs/code_objects.md. Sums are
// unsigned, so that a damaged table only wraps around.
#include "runtime/python/lines.h"

enum {
    NO_LINE_IN_310 = -128,

    // The kinds of entry from 3.11. Those below the first stay on their line.
    SAME_LINE = 10,
    NO_COLUMNS = 13,
    LONG_FORM = 14,
    NO_LOCATION = 15,
    STARTS_ENTRY = 0x80,
};

// Up to 3.9 a pair is a step to where a line starts. In 3.10 it is a range and its line.
static uint32_t line_by_pairs(struct cursor table, uint32_t line, uint64_t offset,
                              bool are_ranges) {
    for (uint64_t reached = 0; table.left >= 2;) {
        reached += cursor_u8(&table);
        uint32_t step = (cursor_u8(&table) ^ 0x80U) - 0x80U; // it has a sign
        bool has_line = !are_ranges || step != (uint32_t)NO_LINE_IN_310;
        uint32_t next = has_line ? line + step : line;
        if (reached > offset && are_ranges)
            return has_line ? next : 0;
        if (reached > offset)
            return line;
        line = next;
    }
    return are_ranges ? 0 : line;
}

// Six bits a byte, with the sign in the lowest.
static uint32_t signed_step(struct cursor *table) {
    uint32_t value = 0;
    uint8_t byte = 0x40;
    for (unsigned shift = 0; byte & 0x40 && shift < 32; shift += 6) {
        byte = cursor_u8(table);
        value |= (uint32_t)(byte & 0x3f) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

static uint32_t line_by_locations(struct cursor table, uint32_t line, uint64_t offset) {
    for (uint64_t reached = 0; table.left && !table.failed;) {
        uint8_t head = cursor_u8(&table), kind = head >> 3 & 15;
        if (!(head & STARTS_ENTRY)) // it is about columns
            continue;
        if (kind == NO_COLUMNS || kind == LONG_FORM)
            line += signed_step(&table);
        else if (kind > SAME_LINE && kind < NO_COLUMNS)
            line += kind - SAME_LINE;
        reached += UINT64_C(2) * ((head & 7) + 1);
        if (reached > offset)
            return kind == NO_LOCATION || table.failed ? 0 : line;
    }
    return 0;
}

uint32_t py_line_at(unsigned minor, struct cursor table, uint32_t first_line, uint64_t offset) {
    if (minor >= 11)
        return line_by_locations(table, first_line, offset);
    return line_by_pairs(table, first_line, offset, minor == 10);
}
