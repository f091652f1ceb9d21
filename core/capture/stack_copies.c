#include "capture/stack_copies.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "linux/proc_scan.h"
#include "elf/elf_file.h"
#include "runtime/openj9/headers.h"

enum {
    // One sample may read up to the first; what exceeds the second is dropped before the next.
    MOST_CACHED = 16 << 20,
    USUALLY_CACHED = 1 << 20,
};

struct process_view {
    struct remote memory; // `live`, with the ELF files standing in once the process is gone
    const struct process *process;
    struct remote_process live;
    struct remote_cache pages;
    struct jvm *jvm;
    struct openj9_headers openj9_headers;
    bool has_jvm, jvm_is_hopeless;
    uint64_t batch, generation; // of the last sample
};

void process_view_free(struct process_view *view) {
    if (!view)
        return;
    if (view->jvm)
        jvm_close(view->jvm);
    openj9_headers_free(&view->openj9_headers);
    remote_cache_free(&view->pages);
    remote_process_close(&view->live);
    free(view);
}

void stack_copies_free(struct stack_copies *copies) {
    native_unwinder_free(&copies->native);
    openj9_glue_free(&copies->openj9_glue);
    vector_free(&copies->walk.frames);
    error_free(copies->jvm_problem);
    copies->jvm_problem = NULL;
}

void stack_copies_begin_batch(struct stack_copies *copies) {
    copies->batch++;
}

static bool find_libjvm(const struct process *process, struct vm_library *library) {
    vector_each (mapping, &process->mappings) {
        // The edges of a mapping may lie outside its segment.
        uint64_t middle = (mapping->end - mapping->start) / 2, address;
        if (mapping->image && text_starts_with(text_base_name(mapping->path), "libjvm.so") &&
            elf_image_address_of_offset(mapping->image, mapping->offset + middle, &address)) {
            *library = (struct vm_library){mapping->image, mapping->start + middle - address};
            return true;
        }
    }
    return false;
}

static void open_jvm(struct stack_copies *copies, struct process_view *view,
                     const struct process *process) {
    struct vm_library library;
    view->has_jvm = find_libjvm(process, &library);
    if (!view->has_jvm)
        return;
    struct jvm_source source = {&view->live.remote, &view->pages, vm_library_exports(&library),
                                copies->rules.wants_lines};
    struct error *error = jvm_open(&source, &view->jvm);
    view->jvm_is_hopeless = error && strcmp(error->code, "starting") != 0;
    char byte;
    bool is_alive = remote_read(source.live, library.bias, &byte, 1);
    if (view->jvm_is_hopeless && is_alive && !copies->jvm_problem)
        copies->jvm_problem = error;
    else
        error_free(error);
}

static bool read_memory(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    struct process_view *view = (struct process_view *)remote;
    if (remote_read(&view->live.remote, address, bytes, size))
        return true;
    const struct mapping *mapping = process_mapping(view->process, address);
    return mapping && mapping->image && size <= mapping->end - address &&
           elf_file_read_padded(elf_image_file(mapping->image),
                                address - mapping->start + mapping->offset, bytes, size);
}

// A first thread that has exited before the others has no memory.
static void open_memory(struct process_view *view, const struct process *process) {
    uint32_t pid = process->pid;
    SCOPED(id_list_free) id_list tids = {0};
    struct error *error = remote_process_open(&view->live, (pid_t)pid);
    if (error)
        proc_list_threads(pid, &tids);
    if (tids.count > 1)
        error_free(remote_process_open(&view->live, (pid_t)tids.items[1]));
    error_free(error);
    view->memory.read = read_memory;
    view->process = process;
    view->pages = remote_cache_new(&view->memory, MOST_CACHED);
}

static struct process_view *view_of(struct stack_copies *copies, struct process *process) {
    struct process_state *state = process_state(process);
    bool is_new = !state->view;
    if (is_new) {
        state->view = xcalloc(1, sizeof *state->view);
        open_memory(state->view, process);
    }
    struct process_view *view = state->view;
    if (view->batch != copies->batch || view->pages.arena.total > USUALLY_CACHED)
        remote_cache_free(&view->pages);
    bool begins_batch = is_new || view->batch != copies->batch;
    // A long batch may hold all of a JVM's start, from before its library is mapped.
    bool may_have_come = !view->has_jvm && view->generation != process->generation;
    view->batch = copies->batch;
    view->generation = process->generation;
    if (begins_batch)
        openj9_headers_begin_batch(&view->openj9_headers);
    if (view->jvm && begins_batch)
        jvm_begin_batch(view->jvm);
    else if (copies->rules.walks_hotspot && !view->jvm_is_hopeless &&
             (begins_batch || may_have_come))
        open_jvm(copies, view, process);
    return view;
}

void stack_copies_prepare(struct stack_copies *copies, struct process *process) {
    struct elf_function ignored;
    vector_each (mapping, &process->mappings)
        if (mapping->image &&
            (strstr(mapping->path, "/libjvm.so") || strstr(mapping->path, "/libc.so")))
            elf_image_find_function(mapping->image, 0, &ignored);
    view_of(copies, process);
}

struct jvm_threads *stack_copies_java_threads(struct process *process) {
    const struct process_view *view = process_state(process)->view;
    return view && view->jvm ? jvm_threads(view->jvm) : NULL;
}

static bool find_code(void *context, uint64_t address, struct code_region *region) {
    const struct mapping *mapping = process_mapping(context, address);
    if (!mapping || mapping->start >= MADE_UP_START)
        return false;
    *region = (struct code_region){mapping->start, mapping->end, mapping->image,
                                   address - mapping->start + mapping->offset, mapping->path};
    return true;
}

static bool find_frame_code(const struct walk *walk, size_t index, struct code_region *region,
                            uint64_t *address) {
    const struct walked_frame *frame = &walk->frames.items[index];
    *address = frame->address - (index > 0);
    return !frame->label && find_code(walk->context, *address, region);
}

// Ends the stack at its first frame that is generated code or OpenJ9's glue.
static void cut_false_callers(struct stack_copies *copies, struct walk *walk) {
    for (size_t index = 0; index < walk->frames.count; index++) {
        struct code_region region;
        uint64_t address;
        if (find_frame_code(walk, index, &region, &address) &&
            (!region.image || openj9_glue_holds(&copies->openj9_glue, &region))) {
            walk->frames.count = index + 1;
            walk->rooted = false;
            walk->has_gap = true;
            walk->ending = "[truncated]";
        }
    }
}

static void name_from_headers(struct process_view *view, const struct chain *chain,
                              const struct walk *walk) {
    view->openj9_headers.sink = chain->namer.sink;
    view->openj9_headers.pid = chain->process->pid;
    for (size_t index = 0; index < walk->frames.count; index++) {
        struct code_region region;
        uint64_t address;
        if (find_frame_code(walk, index, &region, &address) && !region.image)
            openj9_headers_visit(&view->openj9_headers, walk->memory, address, walk->time,
                                 clock_now());
    }
}

void stack_copies_unwind(struct stack_copies *copies, struct chain *chain,
                         const struct record *record) {
    const struct sample_record *sample = &record->sample;
    struct walk *walk = &copies->walk;
    if (sample->registers)
        walk->frame = frame_from_sample(sample->registers);
    // An exiting thread has no user state any more, and within execve the registers are still those
    // of the program before. Either way the kernel's frames are the whole stack.
    if (sample_is_in_kernel(record) &&
        (!sample->registers || !process_mapping(chain->process, frame_pc(&walk->frame)))) {
        chain_end(chain, true, NULL);
        return;
    }
    if (!sample->registers) { // a 32-bit process
        chain_add_code(chain, sample->ip);
        return;
    }
    struct process_view *view = view_of(copies, chain->process);
    walk->find_code = find_code;
    walk->context = chain->process;
    walk->memory = &view->pages.remote;
    // HotSpot's compiled code uses the frame pointer as any other register.
    walk->stop_at_jit = copies->rules.stop_at_jit || view->has_jvm;
    walk->time = record->time;
    walk->stack =
        (struct stack_copy){sample->stack, frame_sp(&walk->frame), sample->stack_size, false};
    walk->stack_is_cut = sample->stack_is_cut;
    unwind(&copies->native, view->jvm, walk);
    if (copies->rules.stop_at_jit && !view->jvm)
        cut_false_callers(copies, walk);
    if (copies->rules.reads_openj9_headers)
        name_from_headers(view, chain, walk);

    vector_each (frame, &walk->frames) {
        if (frame->label)
            chain_add_made_up(chain, (uintptr_t)frame->label, frame->label);
        else
            chain_add_code(chain, frame->address);
    }
    chain_end(chain, walk->rooted || (chain_is_at_thread_entry(chain) && !walk->has_gap),
              walk->ending);
}

uint64_t stack_copies_skipped_caller(struct stack_copies *copies, struct process *process,
                                     const struct record *record, size_t first) {
    const struct sample_record *sample = &record->sample;
    if (!sample->registers || first >= sample->chain_length || !HAS_LINK_REGISTER)
        return 0;
    uint64_t link = without_signature(sample->registers[0]);
    struct walk walk = {.find_code = find_code,
                        .context = process,
                        .memory = &view_of(copies, process)->pages.remote,
                        .frame = {.interrupted = true}};
    walk.frame.registers[REGISTER_RETURN] = link;
    walk.frame.registers[REGISTER_PC] = sample->chain[first];
    uint64_t next = first + 1 < sample->chain_length ? sample->chain[first + 1] : 0;
    return native_link_is_skipped(&copies->native, &walk, next) ? link : 0;
}
