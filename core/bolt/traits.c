#include "bolt/traits.h"

#include <stdio.h>

#include "base/memory.h"

static void cover(struct bolt_traits *traits, uint64_t offset, uint64_t size) {
    if (offset + size > traits->end)
        traits->end = offset + size;
}

static void read_layout(const struct elf_file *file, const GElf_Ehdr *header,
                        struct bolt_traits *traits) {
    GElf_Phdr segment;
    cover(traits, header->e_phoff, (uint64_t)header->e_phnum * header->e_phentsize);
    for (int index = 0; gelf_getphdr(file->elf, index, &segment); index++)
        cover(traits, segment.p_offset, segment.p_filesz);

    size_t names_index;
    GElf_Shdr names;
    if (elf_getshdrstrndx(file->elf, &names_index) != 0 ||
        !elf_file_section_at(file, names_index, &names))
        return;
    SCOPED(buffer_free) struct buffer name = {0};
    struct bolt_section section = {0};
    for (size_t index = 1; elf_file_section_at(file, index, &section.header); index++) {
        cover(traits, header->e_shoff, (index + 1) * header->e_shentsize);
        if (section.header.sh_type != SHT_NOBITS)
            cover(traits, section.header.sh_offset, section.header.sh_size);
        if (elf_file_read_string(file, &names, section.header.sh_name, &name)) {
            snprintf(section.name, sizeof section.name, "%s", buffer_text(&name));
            vector_push(&traits->sections, section);
        }
    }
}

struct error *bolt_traits_read(int fd, struct bolt_traits *traits) {
    SCOPED(elf_file_close) struct elf_file file;
    TRY(elf_file_open(&file, fd));
    GElf_Ehdr header;
    if (!file.is_64_bit || !gelf_getehdr(file.elf, &header) ||
        (header.e_type != ET_EXEC && header.e_type != ET_DYN))
        return error_new("unsupported", "not a linked 64-bit ELF program");
    GElf_Shdr section;
    if (header.e_shoff && !elf_file_section_at(&file, 1, &section))
        return error_new("malformed", "an ELF file that is cut short or damaged");
    struct elf_symbol_table table;
    traits->bolted = elf_file_find_section(&file, ".note.bolt_info", &section) ||
                     elf_file_find_section(&file, ".bolt.org.text", &section);
    traits->has_symbols = elf_file_find_symbol_table(&file, SHT_SYMTAB, &table);
    traits->has_relocations =
        elf_file_find_section(&file, ".rela.text", &section) && section.sh_type == SHT_RELA;
    read_layout(&file, &header, traits);
    return NULL;
}

void bolt_traits_free(struct bolt_traits *traits) {
    vector_free(&traits->sections);
}
