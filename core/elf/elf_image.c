#include "elf/elf_image.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/id_map.h"
#include "base/io.h"
#include "base/memory.h"
#include "elf/demangle.h"
#include "elf/eh_frame.h"
#include "elf/elf_plt.h"
#include "elf/function_index.h"

#define MOST_SEGMENTS 4096
#define LARGEST_STRING_TABLE (256U << 20)

struct segment {
    uint64_t offset, size, address;
    bool is_code;
};

struct companion {
    void *data;
    void (*release)(void *);
};

struct elf_image {
    VECTOR(struct companion) companions;
    struct elf_image *twins[MOST_TWINS];
    struct elf_file file;
    VECTOR(struct segment) segments;
    struct build_id build_id;
    uint8_t head[ELF_HEAD_SIZE];
    struct debug_finder debug_finder;
    struct elf_file debug;
    struct eh_frame eh_frame;
    struct function_index functions;
    struct elf_plt plt;
    bool has_read_functions, has_read_plt, has_sought_debug, has_debug, was_hit;
    struct buffer mangled, name;
};

static struct error *read_segments(struct elf_image *image) {
    size_t count;
    if (elf_getphdrnum(image->file.elf, &count) != 0)
        return error_new("malformed", "damaged ELF file: %s", elf_errmsg(-1));
    if (count > MOST_SEGMENTS)
        return error_new("limit", "the ELF file has more than %d segments", MOST_SEGMENTS);
    for (size_t index = 0; index < count; index++) {
        GElf_Phdr header;
        if (!gelf_getphdr(image->file.elf, (int)index, &header))
            return error_new("malformed", "damaged ELF file: %s", elf_errmsg(-1));
        if (header.p_type == PT_LOAD)
            vector_push(&image->segments, (struct segment){header.p_offset, header.p_filesz,
                                                           header.p_vaddr, header.p_flags & PF_X});
        else if (header.p_type == PT_NOTE && !image->build_id.size)
            elf_file_read_build_id(&image->file, header.p_offset, header.p_filesz, header.p_align,
                                   &image->build_id);
    }
    return NULL;
}

struct error *elf_image_open(int fd, struct elf_image **image) {
    *image = xcalloc(1, sizeof **image);
    struct error *error = elf_file_open(&(*image)->file, fd);
    if (!error)
        error = read_segments(*image);
    elf_file_read_padded(&(*image)->file, 0, (*image)->head, ELF_HEAD_SIZE);
    if (error) {
        elf_image_close(*image);
        *image = NULL;
    }
    return error;
}

struct error *elf_image_open_vdso(struct elf_image **image) {
    *image = NULL;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!header)
        return error_new("unsupported", "this kernel provides no vDSO");
    SCOPED_FD int copy = memfd_create("vdso", MFD_CLOEXEC);
    if (copy < 0)
        return error_errno("cannot copy the vDSO");
    // The section headers are the last thing in it.
    TRY(io_write_all(copy, header,
                     header->e_shoff + (size_t)header->e_shnum * header->e_shentsize));
    return elf_image_open(take_fd(&copy), image);
}

static void close_one(struct elf_image *image) {
    if (!image)
        return;
    vector_each (companion, &image->companions)
        companion->release(companion->data);
    vector_free(&image->companions);
    function_index_free(&image->functions);
    elf_plt_free(&image->plt);
    eh_frame_free(&image->eh_frame);
    if (image->has_debug)
        elf_file_close(&image->debug);
    vector_free(&image->segments);
    buffer_free(&image->mangled);
    buffer_free(&image->name);
    elf_file_close(&image->file);
    free(image);
}

void elf_image_close(struct elf_image *image) {
    for (size_t number = 0; image && number < MOST_TWINS; number++)
        close_one(image->twins[number]);
    close_one(image);
}

struct elf_image *elf_image_twin(struct elf_image *image, unsigned number) {
    struct elf_image **twin = &image->twins[number];
    if (*twin || !elf_image_is_current(image))
        return *twin;
    error_free(elf_image_open(fcntl(image->file.fd, F_DUPFD_CLOEXEC, 0), twin));
    if (*twin)
        (*twin)->debug_finder = image->debug_finder;
    return *twin;
}

bool elf_image_has_head(const struct elf_image *image, const uint8_t head[ELF_HEAD_SIZE]) {
    return memcmp(head, image->head, ELF_HEAD_SIZE) == 0;
}

// `cp -p` can leave size and time of modification as they were, so the head is compared too.
bool elf_image_is_current(struct elf_image *image) {
    uint8_t head[ELF_HEAD_SIZE];
    return elf_file_is_unchanged(&image->file) &&
           elf_file_read_padded(&image->file, 0, head, sizeof head) &&
           elf_image_has_head(image, head);
}

const struct elf_file *elf_image_file(const struct elf_image *image) {
    return &image->file;
}

void elf_image_set_debug_finder(struct elf_image *image, struct debug_finder finder) {
    image->debug_finder = finder;
}

// True only for the call that finds the file.
static bool load_debug_file(struct elf_image *image) {
    if (image->has_sought_debug)
        return false;
    image->has_sought_debug = true;
    image->has_debug =
        debug_file_open(&image->file, &image->build_id, image->debug_finder, &image->debug);
    if (image->has_debug)
        function_index_add_file(&image->functions, &image->debug);
    return image->has_debug;
}

const struct elf_file *elf_image_debug_file(struct elf_image *image) {
    load_debug_file(image);
    return image->has_debug ? &image->debug : NULL;
}

void elf_image_mark_hit(struct elf_image *image) {
    image->was_hit = true;
}

bool elf_image_take_hit(struct elf_image *image) {
    bool was_hit = image->was_hit;
    image->was_hit = false;
    return was_hit;
}

void elf_image_add_companion(struct elf_image *image, void *companion, void (*release)(void *)) {
    vector_push(&image->companions, (struct companion){companion, release});
}

void *elf_image_companion(const struct elf_image *image, void (*release)(void *)) {
    vector_each (companion, &image->companions)
        if (companion->release == release)
            return companion->data;
    return NULL;
}

Elf *elf_image_handle(const struct elf_image *image) {
    return image->file.elf;
}

size_t elf_image_build_id(const struct elf_image *image, const uint8_t **id) {
    *id = image->build_id.bytes;
    return image->build_id.size;
}

bool elf_image_address_of_offset(const struct elf_image *image, uint64_t offset,
                                 uint64_t *address) {
    for (size_t at = 0; at < image->segments.count; at++) {
        const struct segment *segment = &image->segments.items[at];
        if (offset >= segment->offset && offset - segment->offset < segment->size) {
            *address = segment->address + (offset - segment->offset);
            return true;
        }
    }
    return false;
}

bool elf_image_offset_of_address(const struct elf_image *image, uint64_t address,
                                 uint64_t *offset) {
    vector_each (segment, &image->segments) {
        if (address - segment->address < segment->size) {
            *offset = segment->offset + (address - segment->address);
            return true;
        }
    }
    return false;
}

bool elf_image_bias(const struct elf_image *image, uint64_t start, uint64_t length, uint64_t offset,
                    uint64_t *bias) {
    vector_each (segment, &image->segments) {
        if (segment->is_code && segment->offset < offset + length &&
            offset < segment->offset + segment->size) {
            *bias = start - offset + segment->offset - segment->address;
            return true;
        }
    }
    return false;
}

static bool find_plt_entry(struct elf_image *image, uint64_t address,
                           struct function_range *range) {
    const struct elf_file *file = &image->file;
    if (!image->has_read_plt)
        elf_plt_read(&image->plt, file);
    image->has_read_plt = true;
    const struct plt_entry *entry = elf_plt_find(&image->plt, address);
    if (!entry)
        return false;
    *range = (struct function_range){entry->start, entry->end};
    if (entry->resolver) {
        struct function_range resolver;
        return function_index_find(&image->functions, entry->resolver, &resolver,
                                   &image->mangled) &&
               resolver.start == entry->resolver;
    }
    struct elf_symbol_table table;
    GElf_Sym symbol;
    return entry->symbol && elf_file_find_symbol_table(file, SHT_DYNSYM, &table) &&
           elf_file_symbol_at(file, &table, entry->symbol, &symbol) &&
           elf_file_read_string(file, &table.names, symbol.st_name, &image->mangled) &&
           image->mangled.size && elf_file_is_unchanged(file);
}

static bool find_function(struct elf_image *image, uint64_t address,
                          struct elf_function *function) {
    if (!image->has_read_functions)
        function_index_add_file(&image->functions, &image->file);
    image->has_read_functions = true;
    struct function_range range;
    bool has_symbol = function_index_find(&image->functions, address, &range, &image->mangled);
    if (!has_symbol && !find_plt_entry(image, address, &range))
        return false;
    image->name.size = 0;
    demangle_append(&image->name, buffer_text(&image->mangled));
    if (!has_symbol)
        buffer_append_text(&image->name, "@plt");
    *function = (struct elf_function){range.start, range.end, buffer_text(&image->name)};
    return true;
}

bool elf_image_find_function(struct elf_image *image, uint64_t address,
                             struct elf_function *function) {
    return find_function(image, address, function) ||
           (load_debug_file(image) && find_function(image, address, function));
}

bool elf_image_recall_function(struct elf_image *image, uint64_t address, uint64_t *start) {
    struct function_range range = {0};
    bool is_found = function_index_find(&image->functions, address, &range, NULL);
    *start = range.start;
    return is_found;
}

bool elf_image_find_bounds(struct elf_image *image, uint64_t address, uint64_t *start,
                           uint64_t *end) {
    struct function_range range;
    if (!eh_frame_find(&image->eh_frame, &image->file, address, &range))
        return false;
    *start = range.start;
    *end = range.end;
    return true;
}

// Adds each offset at which the table has `text`, which may be the end of a longer string.
static void find_string(const struct elf_file *file, const GElf_Shdr *strings, const char *text,
                        struct id_map *places) {
    char piece[32 << 10];
    size_t length = strlen(text) + 1;
    if (length > sizeof piece / 2)
        return;
    for (uint64_t offset = 0; offset < strings->sh_size; offset += sizeof piece - length) {
        uint64_t left = strings->sh_size - offset;
        size_t size = left < sizeof piece ? left : sizeof piece;
        if (!elf_file_read(file, strings->sh_offset + offset, piece, size))
            return;
        for (char *at = piece; (at = memmem(at, size - (size_t)(at - piece), text, length)); at++)
            id_map_set(places, offset + (uint64_t)(at - piece), true);
    }
}

static bool find_in_table(const struct elf_file *file, uint32_t type, const char *name,
                          uint64_t *address) {
    struct elf_symbol_table table;
    if (!elf_file_find_symbol_table(file, type, &table) ||
        table.names.sh_size > LARGEST_STRING_TABLE)
        return false;
    SCOPED(id_map_free) struct id_map places = {0};
    find_string(file, &table.names, name, &places);
    struct elf_records records;
    elf_records_start(&records, file, &table.symbols);
    for (GElf_Sym symbol; places.count && elf_records_next_symbol(&records, &symbol);) {
        int kind = GELF_ST_TYPE(symbol.st_info);
        if (symbol.st_shndx != SHN_UNDEF && kind != STT_TLS && kind != STT_FILE &&
            id_map_get(&places, symbol.st_name)) {
            *address = symbol.st_value;
            return elf_file_is_unchanged(file);
        }
    }
    return false;
}

bool elf_image_find_export(const struct elf_image *image, const char *name, uint64_t *address) {
    return find_in_table(&image->file, SHT_DYNSYM, name, address);
}

bool elf_image_find_symbol(struct elf_image *image, const char *name, uint64_t *address) {
    if (elf_image_find_export(image, name, address) ||
        find_in_table(&image->file, SHT_SYMTAB, name, address))
        return true;
    const struct elf_file *debug = elf_image_debug_file(image);
    return debug && find_in_table(debug, SHT_SYMTAB, name, address);
}
