#include "elf/elf_plt.h"

#include "base/cursor.h"
#include "base/memory.h"

#define LARGEST_SECTION (8U << 20)

#define X86_ENTRY_SIZE 16
#define X86_SHORT_ENTRY_SIZE 8
#define X86_JUMP_THROUGH_MEMORY "\xff\x25"
#define X86_JUMP_THROUGH_EBX "\xff\xa3"

#define ARM64_BTI_C 0xd503245fU
#define ARM64_BR_X17 0xd61f0220U
#define ARM64_IS_ADRP_X16(word) (((word)&0x9f00001fU) == 0x90000010U)
#define ARM64_IS_LDR_X17_X16(word) (((word)&0xffc003ffU) == 0xf9400211U)

static bool skip_bytes(struct cursor *code, const char *bytes) {
    size_t size = strlen(bytes);
    return code->left >= size && memcmp(code->at, bytes, size) == 0 && cursor_take(code, size);
}

// Returns 0 for an entry that does not begin with a jump through a slot, such as the table's
// header.
static uint64_t x86_slot(const struct elf_file *file, struct cursor code, uint64_t end,
                         uint64_t offset_table) {
    skip_bytes(&code, file->machine == EM_386 ? "\xf3\x0f\x1e\xfb" : "\xf3\x0f\x1e\xfa"); // endbr
    if (skip_bytes(&code, "\x41\xbb")) // mov $index, %r11d
        cursor_u32(&code);
    skip_bytes(&code, "\xf2"); // bnd
    bool through_ebx = file->machine == EM_386 && skip_bytes(&code, X86_JUMP_THROUGH_EBX);
    if (!through_ebx && !skip_bytes(&code, X86_JUMP_THROUGH_MEMORY))
        return 0;
    uint32_t operand = cursor_u32(&code);
    if (code.failed)
        return 0;
    if (file->machine == EM_386)
        return (uint32_t)(through_ebx ? offset_table + operand : operand);
    return end - code.left + (uint64_t)(int64_t)(int32_t)operand;
}

static void decode_x86(struct elf_plt *plt, const struct elf_file *file, struct cursor code,
                       uint64_t address) {
    GElf_Shdr table;
    bool has_table = file->machine == EM_386 && (elf_file_find_section(file, ".got.plt", &table) ||
                                                 elf_file_find_section(file, ".got", &table));
    // Linkers disagree about sh_entsize. A short entry is one jump and a two-byte nop.
    bool is_short = code.left >= X86_SHORT_ENTRY_SIZE && code.at[0] == 0xff &&
                    memcmp(code.at + 6, "\x66\x90", 2) == 0;
    size_t size = is_short ? X86_SHORT_ENTRY_SIZE : X86_ENTRY_SIZE;
    for (; code.left >= size; address += size) {
        struct plt_entry entry = {.start = address, .end = address + size};
        entry.slot =
            x86_slot(file, cursor_split(&code, size), entry.end, has_table ? table.sh_addr : 0);
        if (entry.slot)
            vector_push(&plt->entries, entry);
    }
}

static uint64_t arm64_slot(uint64_t address, uint32_t adrp, uint32_t ldr) {
    uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), sign = 1U << 20;
    return ((address >> 12) + (pages ^ sign) - sign) * 4096 + (uint64_t)(ldr >> 10 & 0xfff) * 8;
}

// An entry is [bti c] adrp x16; ldr x17, [x16, ...]; ...; br x17.
static void decode_arm64(struct elf_plt *plt, struct cursor code, uint64_t address) {
    struct plt_entry entry = {0};
    for (uint32_t previous = 0; code.left >= 4; address += 4) {
        uint32_t word = cursor_u32(&code);
        if (ARM64_IS_ADRP_X16(word)) {
            entry = (struct plt_entry){.start = previous == ARM64_BTI_C ? address - 4 : address};
        } else if (ARM64_IS_LDR_X17_X16(word) && ARM64_IS_ADRP_X16(previous)) {
            entry.slot = arm64_slot(address - 4, previous, word);
        } else if (word == ARM64_BR_X17 && entry.slot) {
            entry.end = address + 4;
            vector_push(&plt->entries, entry);
            entry.slot = 0;
        }
        previous = word;
    }
}

static void decode_section(struct elf_plt *plt, const struct elf_file *file, const char *name) {
    GElf_Shdr section;
    if (!elf_file_find_section(file, name, &section) || section.sh_type != SHT_PROGBITS ||
        !section.sh_size || section.sh_size > LARGEST_SECTION)
        return;
    SCOPED_FREE void *bytes = xcalloc(1, section.sh_size);
    if (!elf_file_read(file, section.sh_offset, bytes, section.sh_size))
        return;
    if (file->machine == EM_AARCH64)
        decode_arm64(plt, cursor_over(bytes, section.sh_size), section.sh_addr);
    else if (file->machine == EM_X86_64 || file->machine == EM_386)
        decode_x86(plt, file, cursor_over(bytes, section.sh_size), section.sh_addr);
}

static int compare_slots(const void *left, const void *right) {
    return COMPARE(((const struct plt_entry *)left)->slot, ((const struct plt_entry *)right)->slot);
}

static int compare_starts(const void *left, const void *right) {
    return COMPARE(((const struct plt_entry *)left)->start,
                   ((const struct plt_entry *)right)->start);
}

static void apply_relocations(struct elf_plt *plt, const struct elf_file *file, const char *name) {
    GElf_Shdr section;
    if (!elf_file_find_section(file, name, &section) ||
        (section.sh_type != SHT_RELA && section.sh_type != SHT_REL))
        return;
    uint64_t indirect = file->machine == EM_AARCH64 ? R_AARCH64_IRELATIVE : R_X86_64_IRELATIVE;
    struct elf_records records;
    elf_records_start(&records, file, &section);
    for (GElf_Rela relocation; elf_records_next_relocation(&records, &relocation);) {
        uint32_t symbol = (uint32_t)GELF_R_SYM(relocation.r_info);
        if (!symbol && GELF_R_TYPE(relocation.r_info) != indirect)
            continue;
        struct plt_entry key = {.slot = relocation.r_offset};
        struct plt_entry *entry =
            bsearch(&key, plt->entries.items, plt->entries.count, sizeof key, compare_slots);
        if (entry) {
            entry->symbol = symbol;
            entry->resolver = symbol ? 0 : (uint64_t)relocation.r_addend;
        }
    }
}

void elf_plt_read(struct elf_plt *plt, const struct elf_file *file) {
    static const char *const code[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    static const char *const relocations[] = {".rela.plt", ".rela.dyn", ".rel.plt", ".rel.dyn"};
    for (size_t at = 0; at < COUNT_OF(code); at++)
        decode_section(plt, file, code[at]);
    if (!plt->entries.count)
        return;
    vector_sort(&plt->entries, compare_slots);
    for (size_t at = 0; at < COUNT_OF(relocations); at++)
        apply_relocations(plt, file, relocations[at]);
    vector_sort(&plt->entries, compare_starts);
}

static int compare_address(const void *key, const void *item) {
    uint64_t address = *(const uint64_t *)key;
    const struct plt_entry *entry = item;
    return address < entry->start ? -1 : address >= entry->end;
}

const struct plt_entry *elf_plt_find(const struct elf_plt *plt, uint64_t address) {
    if (!plt->entries.count)
        return NULL;
    return bsearch(&address, plt->entries.items, plt->entries.count, sizeof(struct plt_entry),
                   compare_address);
}

void elf_plt_free(struct elf_plt *plt) {
    vector_free(&plt->entries);
}
