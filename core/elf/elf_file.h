// Bounded access to an ELF file that may be damaged, or may change while it is open.
//
// libelf reads the headers. It would keep every table that it reads until the file is closed, so
// tables are streamed and names are read one at a time instead.
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"

struct elf_file {
    int fd;
    Elf *elf;
    bool is_64_bit;
    uint16_t machine;
    struct stat when_opened;
};

#define LONGEST_BUILD_ID 64

struct build_id {
    uint8_t bytes[LONGEST_BUILD_ID];
    size_t size;
};

struct elf_symbol_table {
    GElf_Shdr symbols, names;
};

// Streams the records of one section.
struct elf_records {
    const struct elf_file *file;
    uint64_t offset, left;
    size_t record_size, next, filled;
    uint8_t bytes[16 << 10];
};

// Takes over `fd`. The file must be closed after a failure too.
MUST_CHECK struct error *elf_file_open(struct elf_file *file, int fd);
void elf_file_close(struct elf_file *file);

// False once the file has been written to: what was read before no longer describes it.
bool elf_file_is_unchanged(const struct elf_file *file);

bool elf_file_read(const struct elf_file *file, uint64_t offset, void *bytes, size_t size);
// As a mapping of the file reads: bytes that begin in it go on past its end as zeros.
bool elf_file_read_padded(const struct elf_file *file, uint64_t offset, void *bytes, size_t size);

// Replaces the contents of `text` with the string at `offset` in a section of strings.
bool elf_file_read_string(const struct elf_file *file, const GElf_Shdr *strings, uint64_t offset,
                          struct buffer *text);

// Looks in a segment or section of notes, and leaves `build_id` alone if there is none.
void elf_file_read_build_id(const struct elf_file *file, uint64_t offset, uint64_t notes_size,
                            uint64_t declared_alignment, struct build_id *build_id);

bool elf_file_section_at(const struct elf_file *file, size_t index, GElf_Shdr *section);
bool elf_file_find_section(const struct elf_file *file, const char *name, GElf_Shdr *section);

// `type` is SHT_SYMTAB or SHT_DYNSYM.
bool elf_file_find_symbol_table(const struct elf_file *file, uint32_t type,
                                struct elf_symbol_table *table);
bool elf_file_symbol_at(const struct elf_file *file, const struct elf_symbol_table *table,
                        uint32_t index, GElf_Sym *symbol);

// For a section of symbols or relocations. A relocation with no addend gets 0.
void elf_records_start(struct elf_records *records, const struct elf_file *file,
                       const GElf_Shdr *section);
bool elf_records_next_symbol(struct elf_records *records, GElf_Sym *symbol);
bool elf_records_next_relocation(struct elf_records *records, GElf_Rela *relocation);
