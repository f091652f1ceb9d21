// Samples tests/workloads/Recorded.java with the BPF copier, and prints a recording.
// Usage: record JAVA WORKLOADS COUNT
//
// Of each thread it keeps the first sample at each pc: all in generated code, and COUNT of the
// others. What the walker makes of a sample plays no part in that.
#include "recording.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "layout_fields.h"
#include "runtime/runtime.h"
#include "source/source.h"

static const char HEADER[] =
    "# Samples of tests/workloads/Recorded.java on OpenJ9, x86-64. `make openj9-recording` wrote "
    "it.\n"
    "# It has no bytes of the JDK's libraries or of j9ddr.dat. All numbers are hexadecimal.\n"
    "#\n"
    "#   vm ADDRESS                the J9JavaVM\n"
    "#   layout MEMBER NUMBER      of `struct j9_layout`\n"
    "#   code START END FILE       an executable mapping\n"
    "#   returns ADDRESS WORD...   where compiled code returns to the interpreter, in this run\n"
    "#   memory ADDRESS WORD...    a line that the walker read after the last sample, and its "
    "text\n"
    "#   sample THREAD PLACE COUNT the walker takes over at a `j9_place`, after COUNT native "
    "frames\n"
    "#   sampled 1 REGISTER...     as the thread was interrupted\n"
    "#   frame 0 REGISTER...       where the walker takes over, if that is further up\n"
    "#   stack SIZE CHANGE...      of a C stack, all but the words around that frame are zeros\n"
    "#   piece ADDRESS SIZE CHANGE...  of the copier's snapshot\n"
    "#\n"
    "# A copy has the words that earlier ones had at its addresses, or zeros, but for its "
    "changes:\n"
    "# @OFFSET, and the words from there on.\n";

#define THREADS                                                                                    \
    "compiled", "interp", "interp-stays", "mixed", "mixed-stays", "native", "native-stays",        \
        "wrapper", "allocating"

static const char *const THREAD_NAMES[] = {THREADS};

enum {
    SKIPPED_SAMPLES = 50, // of each thread, which must first get to its work
    SEEN_SAMPLES = 8000,
    MOST_SECONDS = 120,
    KEPT_OF_C_STACK = 640, // bytes below the walker's first frame
};

struct range {
    uint64_t start, end;
};

extern const struct runtime openj9_runtime;

static struct recorder {
    struct remote outside_files;
    struct remote_process process;
    struct runtime_instance instance;
    struct source source;
    struct j9_recording recording;
    VECTOR(struct range) files;
    VECTOR(struct code_region) regions;
    struct interner paths;

    unsigned most_kept, seen[COUNT_OF(THREAD_NAMES)], kept[COUNT_OF(THREAD_NAMES)];
    struct id_map threads; // tid -> 1 + the index of its name
    struct id_map pcs;
    bool has_plan;

    struct j9_sample *walked;
    struct j9_vm *vm;
} recorder;

static pid_t start_jvm(const char *java, const char *workloads) {
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDOUT_FILENO);
        setenv("LD_LIBRARY_PATH", workloads, true);
        execl(java, java, "-Xshareclasses:none", "-Xmx64m", "-Xmn16m", "-Xgcthreads1",
              "-Xjit:count=100,optLevel=warm,disableAsyncCompilation,disableDynamicLoopTransfer,"
              "limit={Recorded.compiled*},dontInline={Recorded.compiled*|Recorded.interpreted*}",
              "-cp", workloads, "Recorded", THREADS, NULL);
        _exit(127);
    }
    close(ends[1]);
    char ready[8];
    assert_true(read(ends[0], ready, sizeof ready) > 0);
    return pid;
}

static void add_region(void *unused, const struct proc_mapping *mapping) {
    (void)unused;
    struct code_region region = {mapping->start, mapping->end, NULL, mapping->offset,
                                 interner_keep(&recorder.paths, mapping->path)};
    int fd = mapping->inode ? open(mapping->path, O_RDONLY | O_CLOEXEC) : -1;
    char vdso[16 << 10];
    size_t size = mapping->end - mapping->start;
    if (strcmp(mapping->path, "[vdso]") == 0 && size <= sizeof vdso &&
        remote_read(&recorder.process.remote, mapping->start, vdso, size))
        fd = file_holding(vdso, size);
    if (fd >= 0)
        error_free(elf_image_open(fd, &region.image));
    vector_push(&recorder.regions, region);
    struct j9_region kept = {mapping->start, mapping->end, "-"};
    if (region.image)
        (void)snprintf(kept.file, sizeof kept.file, "%s", text_base_name(mapping->path));
    vector_push(&recorder.recording.regions, kept);
}

static bool find_code(void *unused, uint64_t address, struct code_region *found) {
    (void)unused;
    vector_each (region, &recorder.regions) {
        if (address >= region->start && address < region->end) {
            *found = *region;
            found->file_offset += address - region->start;
            return true;
        }
    }
    return false;
}

// The VM keeps its metadata in files too, which it has made and deleted.
static void add_file(void *unused, const struct proc_mapping *mapping) {
    (void)unused;
    if (mapping->inode && !strstr(mapping->path, "/omrvmem_"))
        vector_push(&recorder.files, (struct range){mapping->start, mapping->end});
}

static bool read_outside_files(struct remote *unused, uint64_t address, void *bytes, size_t size) {
    (void)unused;
    vector_each (file, &recorder.files)
        if (address < file->end && address + size > file->start)
            return false;
    return remote_read(&recorder.process.remote, address, bytes, size);
}

static size_t meet_thread(const struct record *record) {
    SCOPED(buffer_free) struct buffer storage = {0};
    const char *name = proc_thread_name(record->pid, record->tid, &storage);
    size_t index = 0;
    while (index < COUNT_OF(THREAD_NAMES) && (!name || strcmp(name, THREAD_NAMES[index]) != 0))
        index++;
    void *state = recorder.instance.state;
    struct plan_builder builder = {0};
    if (!recorder.has_plan) {
        assert_true(openj9_runtime.plan_snapshot(state, &builder));
        copier_set_plan(recorder.source.copier, record->sample.copied_thread, &builder.plan);
        recorder.has_plan = true;
    }
    struct thread_query query = {.tid = record->tid, .seen = record->time};
    copier_set_thread_word(recorder.source.copier, record->sample.copied_thread,
                           openj9_runtime.thread_word(state, query));
    // A thread has its creator's name until it has started.
    if (index < COUNT_OF(THREAD_NAMES))
        id_map_set(&recorder.threads, record->tid, index + 1);
    return index;
}

static void keep_sample(void *unused, const struct record *record) {
    (void)unused;
    const struct sample_record *taken = &record->sample;
    if (record->type != PERF_RECORD_SAMPLE || !taken->registers || !taken->copied_thread)
        return;
    uint64_t known = id_map_get(&recorder.threads, record->tid);
    size_t index = known ? known - 1 : meet_thread(record);
    if (index == COUNT_OF(THREAD_NAMES) || !taken->extras_size ||
        recorder.seen[index]++ < SKIPPED_SAMPLES)
        return;
    struct j9_sample sample = {.sampled = frame_from_sample(taken->registers)};
    uint64_t key = frame_pc(&sample.sampled) * COUNT_OF(THREAD_NAMES) + index;
    unsigned most = recorder.most_kept / (strstr(THREAD_NAMES[index], "stays") ? 8 : 1);
    const struct j9_region *region =
        j9_recording_region(&recorder.recording, frame_pc(&sample.sampled));
    bool is_generated = region && *region->file == '-';
    if ((!is_generated && recorder.kept[index] >= most) || id_map_get(&recorder.pcs, key))
        return;
    id_map_set(&recorder.pcs, key, true);
    recorder.kept[index] += !is_generated;
    (void)snprintf(sample.thread, sizeof sample.thread, "%s", THREAD_NAMES[index]);
    buffer_append(&sample.stack, taken->stack, taken->stack_size - taken->stack_size % WORD);
    buffer_append(&sample.snapshot, taken->extras, taken->extras_size);
    vector_push(&recorder.recording.samples, sample);
}

static void take_samples(uint32_t pid) {
    struct source *source = &recorder.source;
    assert_ok(source_open(source, &(struct source_settings){.event = "cpu-clock",
                                                            .frequency = 3999,
                                                            .ring_memory = 64 << 20,
                                                            .registers = SAMPLED_REGISTERS,
                                                            .copies_stacks = true,
                                                            .copier = COPIER_BPF}));
    assert_ok(source_attach(source, &(struct source_scope){.pids = &(id_list){&pid, 1, 1}}));
    source_enable(source, true);
    uint64_t end = clock_now() + MOST_SECONDS * NS_PER_SECOND;
    for (size_t index = 0; index < COUNT_OF(THREAD_NAMES); index++) {
        while (recorder.seen[index] < SEEN_SAMPLES) {
            assert_true(clock_now() < end);
            usleep(2000);
            source_drain(source, UINT64_MAX, (struct record_sink){keep_sample, NULL});
        }
    }
    source_close(source);
}

// The linker sends the runtime's calls of the walker here.
// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,*-identifier-naming)
__typeof__(j9_walk_java) __real_j9_walk_java, __wrap_j9_walk_java;

bool __wrap_j9_walk_java(struct j9_vm *vm, struct walk *walk, enum j9_place place,
                         const struct frame *sampled) {
    if (recorder.walked) {
        recorder.vm = vm;
        recorder.walked->place = place;
        recorder.walked->frame = walk->frame;
        recorder.walked->native_frames = walk->frames.count;
    }
    bool has_ended = __real_j9_walk_java(vm, walk, place, sampled);
    if (has_ended)
        recorder.walked = NULL;
    return has_ended;
}
// NOLINTEND(*-reserved-identifier,cert-dcl*,*-identifier-naming)

// A C stack may have leftovers of any file. It lies above the Java stacks, which are below 4 GiB.
static void clear_c_stack(struct j9_sample *sample) {
    uint64_t start = frame_sp(&sample->sampled), first = frame_sp(&sample->frame);
    for (size_t offset = 0; start > UINT32_MAX && offset < sample->stack.size; offset++)
        if (start + offset + KEPT_OF_C_STACK < first || start + offset >= first + MEMORY_LINE)
            sample->stack.bytes[offset] = 0;
}

static void unwind_to_java(struct j9_sample *sample) {
    struct snapshot instant =
        snapshot_over((const uint8_t *)sample->snapshot.bytes, sample->snapshot.size);
    struct walk walk = {.find_code = find_code,
                        .memory = &recorder.process.remote,
                        .instant = &instant.remote,
                        .stop_at_jit = true,
                        .time = clock_now(),
                        .stack = {(const uint8_t *)sample->stack.bytes, frame_sp(&sample->sampled),
                                  sample->stack.size, false, 0},
                        .frame = sample->sampled};
    recorder.walked = sample;
    runtime_unwind(&recorder.instance, 1, &walk);
    recorder.walked = NULL;
    vector_free(&walk.frames);
    clear_c_stack(sample);
}

static void print_words(const void *bytes, size_t size) {
    for (size_t offset = 0; offset < size; offset += WORD) {
        uint64_t word;
        memcpy(&word, (const char *)bytes + offset, WORD);
        printf(" %" PRIx64, word);
    }
}

// The table is in the compiler's library, but the loader has filled it with addresses of this run.
static void print_return_points(void) {
    struct reader reader = {.memory = &recorder.process.remote};
    const struct j9_vm *vm = recorder.vm;
    uint64_t jit = read_word(&reader, vm->address + vm->layout.vm.jit);
    uint64_t table = read_word(&reader, jit + vm->layout.jit.return_table);
    for (size_t index = 0; index < J9_RETURN_POINTS; index++) {
        uint64_t address = table + index * WORD;
        memcpy(j9_recording_line(&recorder.recording, address) + address % MEMORY_LINE,
               &vm->return_points[index], WORD);
    }
    printf("returns %" PRIx64, table);
    print_words(vm->return_points, sizeof vm->return_points);
    putchar('\n');
}

// Appends each run of four or more letters.
static void find_text(const uint8_t *line, struct buffer *text) {
    for (int start = 0, end; start < MEMORY_LINE; start = end + 1) {
        for (end = start; end < MEMORY_LINE && isalpha(line[end]);)
            end++;
        if (end - start >= 4)
            buffer_printf(text, "%s %.*s", text->size ? "" : " #", end - start, line + start);
    }
}

// Our classes share texts with the class library. What else lies among texts is left out.
static void print_line(struct j9_recording *recording, uint64_t address) {
    uint8_t *line = j9_recording_line(recording, address);
    SCOPED(buffer_free) struct buffer text = {0};
    find_text(line, &text);
    for (size_t offset = 0; text.size && offset < MEMORY_LINE; offset++)
        if (!(id_map_get(&recording->used, address) >> offset & 1))
            line[offset] = 0;
    text.size = 0;
    find_text(line, &text);
    printf("memory %" PRIx64, address);
    print_words(line, MEMORY_LINE);
    puts(buffer_text(&text));
}

static int compare_numbers(const void *left, const void *right) {
    uint64_t first = *(const uint64_t *)left, second = *(const uint64_t *)right;
    return (first > second) - (first < second);
}

static void print_memory(struct j9_recording *recording) {
    VECTOR(uint64_t) addresses = {0};
    char byte;
    id_map_each (slot, &recording->lines)
        if (remote_read(&recorder.outside_files, slot->key, &byte, 1))
            vector_push(&addresses, slot->key);
    if (addresses.count)
        qsort(addresses.items, addresses.count, sizeof(uint64_t), compare_numbers);
    vector_each (address, &addresses)
        print_line(recording, *address);
    vector_free(&addresses);
}

static void print_changes(struct id_map *latest, uint64_t start, const char *bytes, size_t size) {
    for (size_t offset = 0, next = SIZE_MAX; offset < size; offset += WORD) {
        uint64_t word;
        memcpy(&word, bytes + offset, WORD);
        if (word == id_map_get(latest, start + offset))
            continue;
        id_map_set(latest, start + offset, word);
        if (offset != next)
            printf(" @%zx", offset);
        print_words(&word, WORD);
        next = offset + WORD;
    }
    putchar('\n');
}

static void print_frame(const char *kind, const struct frame *frame) {
    printf("%s %d", kind, frame->interrupted);
    print_words(frame->registers, sizeof frame->registers);
    putchar('\n');
}

static void print_samples(const struct j9_recording *recording) {
    struct id_map stacks = {0}, pieces = {0};
    vector_each (sample, &recording->samples) {
        printf("\nsample %s %x %zx\n", sample->thread, sample->place, sample->native_frames);
        print_frame("sampled", &sample->sampled);
        if (frame_pc(&sample->frame) != frame_pc(&sample->sampled))
            print_frame("frame", &sample->frame);
        printf("stack %zx", sample->stack.size);
        print_changes(&stacks, frame_sp(&sample->sampled), sample->stack.bytes, sample->stack.size);
        struct copier_piece piece;
        for (size_t at = 0; at < sample->snapshot.size; at += (piece.size + 7) & ~7U) {
            memcpy(&piece, sample->snapshot.bytes + at, sizeof piece);
            at += sizeof piece;
            printf("piece %llx %x", piece.address, piece.size);
            print_changes(&pieces, piece.address, sample->snapshot.bytes + at, piece.size);
        }
    }
    id_map_free(&stacks);
    id_map_free(&pieces);
}

static void print_recording(struct j9_recording *recording) {
    printf("%s\nvm %" PRIx64 "\n", HEADER, recording->vm);
    for (const struct layout_field *field = LAYOUT_FIELDS;
         field < LAYOUT_FIELDS + COUNT_OF(LAYOUT_FIELDS); field++)
        printf("layout %s %x\n", field->member, *layout_number(&recording->layout, field));
    vector_each (region, &recording->regions)
        printf("code %" PRIx64 " %" PRIx64 " %s\n", region->start, region->end, region->file);
    print_return_points();
    recording->source = &recorder.outside_files;
    j9_recording_replay(recording, true, NULL, NULL);
    j9_recording_replay(recording, false, NULL, NULL);
    print_memory(recording);
    print_samples(recording);
}

int main(int argc, char **argv) {
    setenv("CMOCKA_TEST_ABORT", "1", true); // or a failed assertion would say nothing
    assert_int_equal(argc, 4);
    recorder.most_kept = (unsigned)strtoul(argv[3], NULL, 10);
    recorder.outside_files.read = read_outside_files;
    recorder.recording = j9_recording_new();
    pid_t pid = start_jvm(argv[1], argv[2]);
    assert_ok(remote_process_open(&recorder.process, pid));
    struct remote_cache pages = remote_cache_new(&recorder.process.remote, 256 << 20);
    struct runtime_process process = {
        .pid = (uint32_t)pid, .live = &recorder.process.remote, .pages = &pages, .mode = "outside"};
    recorder.instance.runtime = &openj9_runtime;
    assert_ok(openj9_runtime.attach(NULL, &process, &recorder.instance.state));
    proc_each_code_mapping(process.pid, add_region, NULL);
    take_samples(process.pid);
    kill(pid, SIGSTOP);
    waitpid(pid, NULL, WUNTRACED);

    proc_each_mapping(process.pid, add_file, NULL);
    remote_cache_free(&pages);
    openj9_runtime.begin_batch(recorder.instance.state);
    vector_each (sample, &recorder.recording.samples)
        unwind_to_java(sample);
    assert_non_null(recorder.vm);
    recorder.recording.vm = recorder.vm->address;
    recorder.recording.layout = recorder.vm->layout;
    print_recording(&recorder.recording);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    remote_cache_free(&pages);
    return fflush(stdout) != 0;
}
