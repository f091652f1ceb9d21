// libj9vm exports no data. But the VM keeps a record for the readers of its core dumps, J9RAS, at
// the start of a mapping of its own below 4 GiB.
#include "runtime/openj9/layout.h"

#include "base/compare.h"
#include "base/memory.h"
#include "linux/proc_scan.h"
#include "unwind/reader.h"

enum {
    SEARCHED_BYTES = 16 << 10, // of each mapping
    BLOB_HEADER_SIZE = 20,
    LARGEST_BLOB = 64 << 20,
    LARGEST_LIBRARY = 64 << 20,
    CALL_IN_OPCODE = 0xff,
};

static const char RAS_MARK[16] = "J9VMRAS\0\x55\xaa\x55\xaa\x55\xaa\x55\xaa";

struct ras {
    char mark[sizeof RAS_MARK];
    uint32_t version, size;
    uint64_t blob;
    uint64_t main_thread, next_thread, os_thread, tid; // offsets
    uint64_t unused[3];
    uint64_t vm;
};

struct search {
    struct remote *memory;
    uint64_t found;
    bool is_due; // J9RAS must exist by now, since libjava.so is loaded well after it
};

static void search_mapping(void *context, const struct proc_mapping *mapping) {
    struct search *search = context;
    search->is_due |= strstr(mapping->path, "/libjava.so") != NULL;
    char bytes[SEARCHED_BYTES];
    size_t size = lesser(mapping->end - mapping->start, sizeof bytes);
    if (search->found || mapping->start > UINT32_MAX || *mapping->path == '/' ||
        !remote_read(search->memory, mapping->start, bytes, size))
        return;
    const char *mark = memmem(bytes, size, RAS_MARK, sizeof RAS_MARK);
    if (mark)
        search->found = mapping->start + (uint64_t)(mark - bytes);
}

static struct error *load_blob(struct remote *memory, uint64_t address, struct j9_layout *layout) {
    if (!address)
        return error_new("unsupported", "it found no j9ddr.dat beside its libraries");
    struct reader reader = {.memory = memory};
    uint64_t size = BLOB_HEADER_SIZE + read_integer(&reader, address + 8, sizeof(uint32_t)) +
                    read_integer(&reader, address + 12, sizeof(uint32_t));
    SCOPED_FREE char *blob = size <= LARGEST_BLOB ? xreallocarray(NULL, size, 1) : NULL;
    return j9_layout_parse(blob, blob && remote_read(memory, address, blob, size) ? size : 0,
                           layout);
}

// Checks that the DDR blob describes this VM. A blob of another build would parse without error,
// and the VM itself does not check.
static bool fits(struct remote *memory, const struct j9_layout *layout, const struct ras *ras,
                 uint64_t ras_address, uint64_t thread) {
    struct reader reader = {.memory = memory};
    uint64_t call_in = read_word(&reader, ras->vm + layout->vm.call_in_pc);
    uint64_t omr_vm = read_word(&reader, ras->vm + layout->vm.omr);
    uint64_t omr_thread = read_word(&reader, thread + layout->thread.omr);
    return layout->vm.main_thread == ras->main_thread && layout->thread.next == ras->next_thread &&
           layout->thread.os_thread == ras->os_thread &&
           read_word(&reader, thread + J9_THREAD_VM) == ras->vm &&
           read_word(&reader, ras->vm + layout->vm.ras) == ras_address &&
           read_integer(&reader, call_in, 1) == CALL_IN_OPCODE &&
           read_word(&reader, omr_thread) == omr_vm && !reader.failed;
}

// Checks the offsets of the JIT's fields. The first return point and the tree's comparison function
// are both in the JIT's library, so their addresses must be close.
static bool fits_compiler(struct remote *memory, const struct j9_layout *layout, uint64_t vm) {
    struct reader reader = {.memory = memory};
    uint64_t jit = read_word(&reader, vm + layout->vm.jit);
    if (!jit)
        return true;
    uint64_t point = read_word(&reader, read_word(&reader, jit + layout->jit.return_table));
    uint64_t function = read_word(&reader, read_word(&reader, jit + layout->jit.code_tables));
    return point && point - function + LARGEST_LIBRARY < UINT64_C(2) * LARGEST_LIBRARY;
}

struct error *j9_layout_find(struct remote *memory, uint32_t pid, uint64_t *vm,
                             struct j9_layout *layout) {
    struct search search = {.memory = memory};
    proc_each_mapping(pid, search_mapping, &search);
    if (!search.found && search.is_due) // J9RAS may have been mapped during the first pass
        proc_each_mapping(pid, search_mapping, &search);
    if (!search.found && search.is_due)
        return error_new("unsupported", "its record for dump readers (J9RAS) was not found");
    struct ras ras;
    uint64_t thread = 0;
    if (!search.found || !remote_read(memory, search.found, &ras, sizeof ras) ||
        !remote_read_pointer(memory, ras.vm + ras.main_thread, &thread) || !thread)
        return error_new("starting", "it has not set up its first thread");
    TRY(load_blob(memory, ras.blob, layout));
    layout->tid = (uint32_t)ras.tid;
    *vm = ras.vm;
    // The class library's counters are set up last, just before the first Java code runs.
    struct reader reader = {.memory = memory};
    if (read_word(&reader, ras.vm + layout->vm.ras) == search.found &&
        !read_word(&reader, ras.vm + layout->vm.management))
        return error_new("starting", "it has not set up its class library");
    if (!fits(memory, layout, &ras, search.found, thread) || !fits_compiler(memory, layout, ras.vm))
        return error_new("unsupported", "its j9ddr.dat describes another build");
    return NULL;
}
