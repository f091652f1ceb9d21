// The runtime lists its native methods, each as a pointer to its code and then one to its name
// (src/coreclr/vm/ecalllist.h). The methods of Monitor jump to a helper if the lock is already
// held.
#include "runtime/dotnet/monitor.h"

#include "base/memory.h"
#include "elf/elf_file.h"
#include "unwind/machine.h"

enum {
    LARGEST_TEXTS = 32 << 20,
    LARGEST_ENTRY = 4096,
    MOST_FUNCTIONS = 32,
};

static const struct symbol ENTER = {
    .kind = SYMBOL_STUB, .name = "[Monitor.Enter]", .module = SYMBOL_VM_STUBS};

void clr_monitor_free(struct clr_monitor *monitor) {
    vector_free(&monitor->functions);
}

// Returns false unless a function starts at `address`.
static bool add_function(struct clr_monitor *monitor, uint64_t address,
                         struct elf_function *function) {
    if (monitor->functions.count >= MOST_FUNCTIONS ||
        !elf_image_find_bounds(monitor->image, address, &function->start, &function->end) ||
        function->start != address)
        return false;
    vector_push(&monitor->functions, *function);
    return true;
}

// The target of the jump at `code`, or 0. Other bytes may look like a jump too, but are unlikely to
// lead to the start of a function.
static uint64_t jump_target(const uint8_t *code, uint64_t address) {
    int32_t word;
    if (HAS_LINK_REGISTER) {
        memcpy(&word, code, sizeof word);
        bool is_jump = address % sizeof word == 0 && (uint32_t)word >> 26 == 0x05;
        return is_jump ? address + (uint64_t)((int32_t)((uint32_t)word << 6) >> 4) : 0;
    }
    memcpy(&word, code + 1, sizeof word);
    return code[0] == 0xe9 ? address + 1 + sizeof word + (uint64_t)word : 0;
}

static void add_entry(struct clr_monitor *monitor, uint64_t address) {
    struct elf_function entry, helper;
    uint8_t code[LARGEST_ENTRY + sizeof(uint64_t)] = {0};
    uint64_t offset;
    if (!add_function(monitor, address, &entry) || entry.end - address > LARGEST_ENTRY ||
        !elf_image_offset_of_address(monitor->image, address, &offset) ||
        !elf_file_read(elf_image_file(monitor->image), offset, code, entry.end - address))
        return;
    for (uint64_t at = address; at < entry.end; at++) {
        uint64_t target = jump_target(code + (at - address), at);
        if (target && target != address)
            add_function(monitor, target, &helper);
    }
}

static void study(struct clr_monitor *monitor) {
    const struct elf_file *file = elf_image_file(monitor->image);
    GElf_Shdr texts, relocations;
    monitor->was_studied = true;
    if (!elf_file_find_section(file, ".rodata", &texts) || texts.sh_size > LARGEST_TEXTS ||
        !elf_file_find_section(file, ".rela.dyn", &relocations))
        return;
    SCOPED_FREE char *bytes = xcalloc(texts.sh_size + 1, 1);
    if (!elf_file_read(file, texts.sh_offset, bytes, texts.sh_size))
        return;
    struct elf_records records;
    elf_records_start(&records, file, &relocations);
    for (GElf_Rela code = {0}, name; elf_records_next_relocation(&records, &name); code = name) {
        uint64_t place = (uint64_t)name.r_addend - texts.sh_addr;
        if (name.r_offset != code.r_offset + WORD || place >= texts.sh_size)
            continue;
        const char *text = bytes + place;
        if (strcmp(text, "Enter") == 0 || strcmp(text, "ReliableEnter") == 0 ||
            strcmp(text, "ReliableEnterTimeout") == 0)
            add_entry(monitor, (uint64_t)code.r_addend);
    }
}

static bool is_in_monitor(const struct clr_monitor *monitor, uint64_t address) {
    vector_each (function, &monitor->functions)
        if (address - monitor->bias >= function->start && address - monitor->bias < function->end)
            return true;
    return false;
}

void clr_monitor_mark(struct clr_monitor *monitor, struct walk *walk) {
    if (!monitor->was_studied)
        study(monitor);
    size_t above = walk->frames.count;
    while (above > 1 && !is_in_monitor(monitor, walk->frames.items[above - 1].address - 1))
        above--;
    if (above <= 1)
        return;
    walk_add_label(walk, &ENTER);
    struct walked_frame *frames = walk->frames.items;
    memmove(frames + above + 1, frames + above, (walk->frames.count - 1 - above) * sizeof *frames);
    frames[above] = (struct walked_frame){.label = &ENTER, .sp = frames[above - 1].sp};
}
