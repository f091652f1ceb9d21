#include "elf/elf_file.h"

#include <errno.h>

#include "base/cursor.h"
#include "base/memory.h"

#define MOST_SECTIONS (1U << 17)
#define MOST_RECORDS (8U << 20)
#define LONGEST_STRING ((size_t)16 << 10)
#define NOTES_READ 4096
#define STRING_STEP 256

bool elf_file_read(const struct elf_file *file, uint64_t offset, void *bytes, size_t size) {
    uint64_t file_size = (uint64_t)file->when_opened.st_size;
    if (offset > file_size || size > file_size - offset)
        return false;
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file->fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EINTR)
            return false;
    }
    return true;
}

bool elf_file_read_padded(const struct elf_file *file, uint64_t offset, void *bytes, size_t size) {
    uint64_t file_size = (uint64_t)file->when_opened.st_size;
    if (offset >= file_size)
        return false;
    size_t stored = size < file_size - offset ? size : file_size - offset;
    memset((char *)bytes + stored, 0, size - stored);
    return elf_file_read(file, offset, bytes, stored);
}

// A count too large for the file's header stands in the first section header. libelf allocates for
// all of them as it opens the file.
static uint64_t extended_section_count(const struct elf_file *file) {
    if (file->is_64_bit) {
        Elf64_Ehdr header;
        Elf64_Shdr first;
        bool extended = elf_file_read(file, 0, &header, sizeof header) && !header.e_shnum &&
                        header.e_shoff && elf_file_read(file, header.e_shoff, &first, sizeof first);
        return extended ? first.sh_size : 0;
    }
    Elf32_Ehdr header;
    Elf32_Shdr first;
    bool extended = elf_file_read(file, 0, &header, sizeof header) && !header.e_shnum &&
                    header.e_shoff && elf_file_read(file, header.e_shoff, &first, sizeof first);
    return extended ? first.sh_size : 0;
}

struct error *elf_file_open(struct elf_file *file, int fd) {
    *file = (struct elf_file){.fd = fd};
    if (fstat(fd, &file->when_opened) != 0)
        return error_errno("cannot read the ELF file");
    uint8_t identity[EI_NIDENT];
    if (!S_ISREG(file->when_opened.st_mode) || !elf_file_read(file, 0, identity, sizeof identity) ||
        memcmp(identity, ELFMAG, SELFMAG) != 0)
        return error_new("malformed", "not an ELF file");
    if (identity[EI_DATA] != ELFDATA2LSB)
        return error_new("unsupported", "not a little-endian ELF file");
    file->is_64_bit = identity[EI_CLASS] == ELFCLASS64;
    if (extended_section_count(file) > MOST_SECTIONS)
        return error_new("limit", "the ELF file has more than %u sections", MOST_SECTIONS);

    // Never mapped: reading a mapping of a file that someone has truncated raises SIGBUS.
    elf_version(EV_CURRENT);
    file->elf = elf_begin(fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    if (!file->elf || !gelf_getehdr(file->elf, &header))
        return error_new("malformed", "damaged ELF file: %s", elf_errmsg(-1));
    file->machine = header.e_machine;
    return NULL;
}

void elf_file_close(struct elf_file *file) {
    elf_end(file->elf);
    file->elf = NULL;
    release_fd(&file->fd);
}

bool elf_file_is_unchanged(const struct elf_file *file) {
    struct stat now;
    return fstat(file->fd, &now) == 0 && now.st_size == file->when_opened.st_size &&
           now.st_mtim.tv_sec == file->when_opened.st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == file->when_opened.st_mtim.tv_nsec;
}

bool elf_file_read_string(const struct elf_file *file, const GElf_Shdr *strings, uint64_t offset,
                          struct buffer *text) {
    text->size = 0;
    while (offset < strings->sh_size && text->size < LONGEST_STRING) {
        size_t size =
            strings->sh_size - offset < STRING_STEP ? strings->sh_size - offset : STRING_STEP;
        char *bytes = buffer_reserve(text, size);
        if (!elf_file_read(file, strings->sh_offset + offset, bytes, size))
            return false;
        size_t length = strnlen(bytes, size);
        text->size += length;
        if (length < size)
            return true;
        offset += size;
    }
    return false;
}

void elf_file_read_build_id(const struct elf_file *file, uint64_t offset, uint64_t notes_size,
                            uint64_t declared_alignment, struct build_id *build_id) {
    uint8_t bytes[NOTES_READ];
    size_t size = notes_size < sizeof bytes ? notes_size : sizeof bytes;
    if (!elf_file_read(file, offset, bytes, size))
        return;
    size_t alignment = declared_alignment == 8 ? 8 : 4;
    for (struct cursor notes = cursor_over(bytes, size); notes.left && !notes.failed;) {
        uint32_t owner_size = cursor_u32(&notes), id_size = cursor_u32(&notes);
        uint32_t type = cursor_u32(&notes);
        const void *owner = cursor_take(&notes, owner_size);
        cursor_take(&notes, (notes.left - size) % alignment);
        const void *id = cursor_take(&notes, id_size);
        if (owner && id && type == NT_GNU_BUILD_ID && owner_size == sizeof ELF_NOTE_GNU &&
            memcmp(owner, ELF_NOTE_GNU, owner_size) == 0 && id_size <= LONGEST_BUILD_ID) {
            memcpy(build_id->bytes, id, id_size);
            build_id->size = id_size;
            return;
        }
        cursor_take(&notes, (notes.left - size) % alignment);
    }
}

bool elf_file_section_at(const struct elf_file *file, size_t index, GElf_Shdr *section) {
    return gelf_getshdr(elf_getscn(file->elf, index), section);
}

bool elf_file_find_section(const struct elf_file *file, const char *name, GElf_Shdr *section) {
    size_t names_index;
    GElf_Shdr names;
    if (elf_getshdrstrndx(file->elf, &names_index) != 0 ||
        !elf_file_section_at(file, names_index, &names))
        return false;
    SCOPED(buffer_free) struct buffer text = {0};
    for (size_t index = 1; elf_file_section_at(file, index, section); index++)
        if (elf_file_read_string(file, &names, section->sh_name, &text) &&
            strcmp(buffer_text(&text), name) == 0)
            return true;
    return false;
}

bool elf_file_find_symbol_table(const struct elf_file *file, uint32_t type,
                                struct elf_symbol_table *table) {
    for (size_t index = 1; elf_file_section_at(file, index, &table->symbols); index++)
        if (table->symbols.sh_type == type)
            return elf_file_section_at(file, table->symbols.sh_link, &table->names) &&
                   table->names.sh_type == SHT_STRTAB;
    return false;
}

static size_t record_size(const struct elf_file *file, const GElf_Shdr *section) {
    if (section->sh_type == SHT_REL)
        return file->is_64_bit ? sizeof(Elf64_Rel) : sizeof(Elf32_Rel);
    if (section->sh_type == SHT_RELA)
        return file->is_64_bit ? sizeof(Elf64_Rela) : sizeof(Elf32_Rela);
    return file->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static void decode_symbol(const struct elf_file *file, const uint8_t *bytes, GElf_Sym *symbol) {
    if (file->is_64_bit) {
        memcpy(symbol, bytes, sizeof *symbol);
        return;
    }
    Elf32_Sym narrow;
    memcpy(&narrow, bytes, sizeof narrow);
    *symbol = (GElf_Sym){narrow.st_name,  narrow.st_info,  narrow.st_other,
                         narrow.st_shndx, narrow.st_value, narrow.st_size};
}

bool elf_file_symbol_at(const struct elf_file *file, const struct elf_symbol_table *table,
                        uint32_t index, GElf_Sym *symbol) {
    uint8_t bytes[sizeof *symbol];
    size_t size = record_size(file, &table->symbols);
    if (index >= table->symbols.sh_size / size ||
        !elf_file_read(file, table->symbols.sh_offset + index * size, bytes, size))
        return false;
    decode_symbol(file, bytes, symbol);
    return true;
}

void elf_records_start(struct elf_records *records, const struct elf_file *file,
                       const GElf_Shdr *section) {
    records->file = file;
    records->offset = section->sh_offset;
    records->record_size = record_size(file, section);
    records->left = section->sh_size / records->record_size;
    if (records->left > MOST_RECORDS)
        records->left = MOST_RECORDS;
    records->next = records->filled = 0;
}

static const uint8_t *next_record(struct elf_records *records) {
    if (!records->left)
        return NULL;
    if (records->next == records->filled) {
        size_t room = sizeof records->bytes / records->record_size;
        size_t size = (records->left < room ? records->left : room) * records->record_size;
        if (!elf_file_read(records->file, records->offset, records->bytes, size))
            return NULL;
        records->offset += size;
        records->filled = size;
        records->next = 0;
    }
    const uint8_t *record = records->bytes + records->next;
    records->next += records->record_size;
    records->left--;
    return record;
}

bool elf_records_next_symbol(struct elf_records *records, GElf_Sym *symbol) {
    const uint8_t *bytes = next_record(records);
    if (bytes)
        decode_symbol(records->file, bytes, symbol);
    return bytes;
}

bool elf_records_next_relocation(struct elf_records *records, GElf_Rela *relocation) {
    const uint8_t *bytes = next_record(records);
    if (!bytes)
        return false;
    *relocation = (GElf_Rela){0};
    if (records->file->is_64_bit) {
        memcpy(relocation, bytes, records->record_size);
        return true;
    }
    Elf32_Rela narrow = {0};
    memcpy(&narrow, bytes, records->record_size);
    relocation->r_offset = narrow.r_offset;
    relocation->r_info = GELF_R_INFO(ELF32_R_SYM(narrow.r_info), ELF32_R_TYPE(narrow.r_info));
    relocation->r_addend = narrow.r_addend;
    return true;
}
