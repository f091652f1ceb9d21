#include "runtime/openj9/glue.h"

#include "base/text.h"
#include "unwind/cfi.h"

void openj9_glue_free(struct openj9_glue *glue) {
    id_map_each (slot, &glue->tables)
        cfi_table_free(slot->pointer);
    id_map_free(&glue->tables);
}

bool openj9_glue_holds(struct openj9_glue *glue, const struct code_region *region) {
    uint64_t address;
    if (!region->image || !text_starts_with(text_base_name(region->path), "libj9") ||
        !elf_image_address_of_offset(region->image, region->file_offset, &address))
        return false;
    struct cfi_table *table = id_map_get_pointer(&glue->tables, (uintptr_t)region->image);
    if (!table) {
        table = cfi_table_new(region->image);
        id_map_set_pointer(&glue->tables, (uintptr_t)region->image, table);
    }
    return !cfi_table_find(table, address);
}
