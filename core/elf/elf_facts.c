#include "elf/elf_facts.h"

#include "elf/elf_file.h"

bool elf_image_has_section(const struct elf_image *image, const char *name) {
    GElf_Shdr section;
    return elf_file_find_section(elf_image_file(image), name, &section);
}

uint64_t elf_image_entry_point(const struct elf_image *image) {
    GElf_Ehdr header;
    return gelf_getehdr(elf_image_handle(image), &header) ? header.e_entry : 0;
}

uint64_t elf_image_unwind_table_size(const struct elf_image *image) {
    const struct elf_file *file = elf_image_file(image);
    size_t names_index;
    GElf_Shdr names, table, index = {0};
    // Without section headers, libdw reads the whole file.
    if (elf_getshdrstrndx(file->elf, &names_index) != 0 ||
        !elf_file_section_at(file, names_index, &names) || names.sh_type != SHT_STRTAB)
        return (uint64_t)file->when_opened.st_size;
    // It reads all names of sections, inflates them to any size, and leaks them if none is its own.
    if ((names.sh_flags & SHF_COMPRESSED) || !elf_file_find_section(file, ".eh_frame", &table))
        return UINT64_MAX;
    elf_file_find_section(file, ".eh_frame_hdr", &index);
    uint64_t larger = table.sh_size > index.sh_size ? table.sh_size : index.sh_size;
    return larger > names.sh_size ? larger : names.sh_size;
}
