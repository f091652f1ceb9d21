#include "replay.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "source/source.h"

enum {
    // A thread that says it is ready must still get back to its work.
    SKIPPED_SAMPLES = 10,
    RECORDED_PID = INT32_MAX, // which no process has
    MOST_SECONDS = 120,
    PAGE = 4096,
    DAMAGE_ROUNDS = 150,
};

static const char *find_file(struct recording *recording, const char *variable, const char *folder,
                             const char *name) {
    SCOPED(buffer_free) struct buffer path = {0};
    const char *top = getenv(variable);
    assert_non_null(top);
    buffer_printf(&path, "%s/%s%s", top, folder, name);
    if (access(path.bytes, F_OK) == 0)
        return interner_keep(&recording->texts, path.bytes);
    buffer_free(&path); // skipping jumps past the cleanups
    recording_free(recording);
    skip();
    return NULL;
}

const char *recording_tool(struct recording *recording, const char *path) {
    return find_file(recording, "JITPROF_TOOLS", "", path);
}

const char *recording_workload(struct recording *recording, const char *path) {
    return find_file(recording, "JITPROF_BUILD", "workloads/", path);
}

static bool read_recorded(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    struct recording *recording = (struct recording *)remote;
    bool found = remote_read(&recording->pages.remote, address, bytes, size);
    if (found && recording->is_live)
        vector_push(&recording->accesses, (struct recorded_access){address, size});
    return found;
}

static bool find_code(void *context, uint64_t address, struct code_region *found) {
    const struct recording *recording = context;
    vector_each (region, &recording->regions) {
        if (address >= region->start && address < region->end) {
            *found = *region;
            found->file_offset += address - region->start;
            return true;
        }
    }
    return false;
}

// What is mapped from a file that is no ELF file counts as generated code.
static void add_region(void *context, const struct proc_mapping *mapping) {
    struct recording *recording = context;
    struct code_region region = {mapping->start, mapping->end, NULL, mapping->offset,
                                 interner_keep(&recording->texts, mapping->path)};
    int fd = mapping->inode ? open(mapping->path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0)
        error_free(elf_image_open(fd, &region.image));
    vector_push(&recording->regions, region);
}

static void forget_regions(struct recording *recording) {
    vector_each (region, &recording->regions)
        elf_image_close(region->image);
    vector_free(&recording->regions);
}

static void find_regions(struct recording *recording, pid_t pid) {
    forget_regions(recording);
    proc_each_code_mapping((uint32_t)pid, add_region, recording);
}

static pid_t start(const char *const *argv) {
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); // a failed test would leave it running
        (void)signal(SIGPIPE, SIG_IGN);
        dup2(ends[1], STDOUT_FILENO);
        execvp(argv[0], (char *const *)argv);
        _exit(127);
    }
    close(ends[1]);
    char output[64];
    assert_true(read(ends[0], output, sizeof output) > 0);
    close(ends[0]);
    return pid;
}

struct sampling {
    struct recording *recording;
    unsigned seen;
    struct copier *copier;
    uint64_t planned_at;
};

static bool attach(struct recording *recording, size_t index, struct runtime_instance *instance);

// What is read for the plan is not recorded, since it may change while the program runs on.
static void give_plan(struct sampling *sampling, uint64_t thread) {
    struct plan_builder builder = {0};
    struct runtime_instance instance;
    for (size_t index = 0; RUNTIMES[index]; index++) {
        if (!RUNTIMES[index]->plan_snapshot || !attach(sampling->recording, index, &instance))
            continue;
        instance.runtime->plan_snapshot(instance.state, &builder);
        instance.runtime->detach(instance.state);
    }
    assert_in_range(builder.count, 1, SNAPSHOT_STEPS / 3); // it leaves room for two more runtimes
    copier_set_plan(sampling->copier, thread, &builder.plan);
    sampling->planned_at = clock_now();
    remote_cache_free(&sampling->recording->pages);
    sampling->recording->accesses.count = 0;
}

static void keep_sample(void *context, const struct record *record) {
    struct sampling *sampling = context;
    if (record->type != PERF_RECORD_SAMPLE || !record->sample.registers)
        return;
    if (sampling->copier && !sampling->planned_at && record->sample.copied_thread)
        give_plan(sampling, record->sample.copied_thread);
    if (record->time <= sampling->planned_at || sampling->seen++ < SKIPPED_SAMPLES ||
        sampling->recording->samples.count == RECORDED_SAMPLES)
        return;
    struct recorded_sample sample = {.tid = record->tid,
                                     .frame = frame_from_sample(record->sample.registers)};
    buffer_append(&sample.stack, record->sample.stack, record->sample.stack_size);
    buffer_append(&sample.extras, record->sample.extras, record->sample.extras_size);
    vector_push(&sampling->recording->samples, sample);
}

// Leaves the program stopped, so that its memory is still as the last samples saw it.
static void take_samples(struct recording *recording, pid_t pid) {
    struct source source;
    enum copier_choice copier = recording->uses_copier ? COPIER_BPF : COPIER_PERF;
    assert_ok(source_open(&source, &(struct source_settings){.event = "cpu-clock",
                                                             .frequency = 499,
                                                             .ring_memory = 8 << 20,
                                                             .registers = SAMPLED_REGISTERS,
                                                             .copies_stacks = true,
                                                             .copier = copier}));
    uint32_t target = (uint32_t)pid;
    assert_ok(source_attach(&source, &(struct source_scope){.pids = &(id_list){&target, 1, 1}}));
    source_enable(&source, true);
    struct sampling sampling = {.recording = recording, .copier = source.copier};
    for (int step = 0; step < MOST_SECONDS * 500 && recording->samples.count < RECORDED_SAMPLES;
         step++) {
        usleep(2000);
        source_drain(&source, UINT64_MAX, (struct record_sink){keep_sample, &sampling});
    }
    kill(pid, SIGSTOP);
    waitpid(pid, NULL, WUNTRACED);
    source_close(&source);
    assert_int_equal(recording->samples.count, RECORDED_SAMPLES);
}

static void take_perf_map(struct recording *recording, pid_t pid) {
    char path[64], piece[4096];
    (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    SCOPED(perf_map_parser_free)
    struct perf_map_parser parser = {.name.dialect = runtime_dialect(NULL)};
    struct symbol defaults = {.pid = RECORDED_PID, .until = SYMBOL_FOREVER};
    for (ssize_t size; (size = read(fd, piece, sizeof piece)) > 0;)
        perf_map_feed(&parser, piece, (size_t)size, &defaults, symbol_table_sink(recording->names));
    close(fd);
    unlink(path);
}

void recording_take(struct recording *recording, const char *const *argv) {
    struct error *problem = recording->uses_copier ? copier_check_kernel() : NULL;
    error_free(problem);
    if (problem || (recording->uses_copier && geteuid() != 0)) {
        recording_free(recording);
        skip();
        return;
    }
    pid_t pid = start(argv);
    assert_ok(remote_process_open(&recording->process, pid));
    recording->front.remote.read = read_recorded;
    recording->pages = remote_cache_new(&recording->process.remote, 256 << 20);
    recording->names = symbol_table_new();
    recording->is_live = true;
    if (recording->uses_copier)
        find_regions(recording, pid);
    take_samples(recording, pid);
    find_regions(recording, pid);
    recording_replay(recording, NULL, NULL);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    remote_process_close(&recording->process);
    recording->is_live = false;
    recording->pages.byte_limit = 0;
    take_perf_map(recording, pid);
}

void recording_free(struct recording *recording) {
    vector_each (sample, &recording->samples) {
        buffer_free(&sample->stack);
        buffer_free(&sample->extras);
    }
    vector_free(&recording->samples);
    forget_regions(recording);
    vector_free(&recording->accesses);
    remote_cache_free(&recording->pages);
    interner_free(&recording->texts);
    if (recording->names)
        symbol_table_free(recording->names);
}

static bool attach(struct recording *recording, size_t index, struct runtime_instance *instance) {
    vector_each (region, &recording->regions) {
        const struct runtime_file *file =
            region->image ? runtime_file_of(region->image, region->path) : NULL;
        if (!file || !(file->runtimes >> index & 1) || !RUNTIMES[index]->attach)
            continue;
        struct runtime_process process = {.pid = RECORDED_PID,
                                          .image = region->image,
                                          .live = &recording->front.remote,
                                          .pages = &recording->front,
                                          .mode = recording->mode ? recording->mode : "",
                                          .wants_lines = true};
        assert_true(elf_image_bias(region->image, region->start, region->end - region->start,
                                   region->file_offset, &process.bias));
        *instance = (struct runtime_instance){.runtime = RUNTIMES[index], .image = region->image};
        error_free(instance->runtime->attach(file->loaded[index], &process, &instance->state));
        if (instance->state && instance->runtime->begin_batch)
            instance->runtime->begin_batch(instance->state);
        return instance->state != NULL;
    }
    return false;
}

// A caller's frame holds the address after its call.
static uint64_t address_to_name(const struct walk *walk, size_t index) {
    return walk->frames.items[index].address - (index > 0);
}

static void name_code(struct recording *recording, const struct runtime_instance *instance,
                      const struct walk *walk) {
    for (size_t index = 0; instance->runtime->name_code && index < walk->frames.count; index++) {
        struct code_region region;
        uint64_t address = address_to_name(walk, index);
        if (!walk->frames.items[index].label && find_code(recording, address, &region) &&
            !region.image)
            instance->runtime->name_code(instance->state, address, &region, walk->time,
                                         symbol_table_sink(recording->names));
    }
}

void recording_replay(struct recording *recording, walk_visitor *visit, void *context) {
    struct runtime_instance instances[MOST_RUNTIMES];
    size_t count = 0;
    for (size_t index = 0; RUNTIMES[index]; index++)
        count += attach(recording, index, &instances[count]);
    struct walk walk = {
        .find_code = find_code, .context = recording, .memory = &recording->front.remote};
    vector_each (sample, &recording->samples) {
        walk.time = clock_now();
        walk.frame = sample->frame;
        walk.stack = (struct stack_copy){(const uint8_t *)sample->stack.bytes,
                                         frame_sp(&sample->frame), sample->stack.size, false, 0};
        struct snapshot instant =
            snapshot_over((uint8_t *)sample->extras.bytes, sample->extras.size);
        walk.instant = recording->uses_copier ? &instant.remote : NULL;
        runtime_unwind(instances, count, &walk);
        for (size_t index = 0; index < count; index++)
            name_code(recording, &instances[index], &walk);
        if (visit)
            visit(context, sample, &walk);
    }
    vector_free(&walk.frames);
    while (count-- > 0)
        instances[count].runtime->detach(instances[count].state);
}

struct expectation {
    struct recording *recording;
    const char *const *calls;
    size_t fewest;
    const char *stub;
    uint32_t tid;
    unsigned whole;
};

void recording_describe(struct recording *recording, const struct walk *walk,
                        struct buffer *lines) {
    for (size_t index = walk->frames.count; index-- > 0;) {
        const struct symbol *symbol = walk->frames.items[index].label;
        struct symbol_query query = {
            .pid = RECORDED_PID, .address = address_to_name(walk, index), .time = clock_now()};
        if (!symbol)
            symbol = symbol_table_find(recording->names, &query).symbol;
        if (symbol)
            buffer_printf(lines, "\n%s %s", symbol->name, symbol_kind_name(symbol->kind));
        else
            buffer_append_text(lines, "\n[other code]");
    }
}

static void check(void *context, const struct recorded_sample *sample, const struct walk *walk) {
    struct expectation *expected = context;
    if (sample->tid != expected->tid)
        return;
    SCOPED(buffer_free) struct buffer lines = {0}, wanted = {0};
    recording_describe(expected->recording, walk, &lines);
    const char *leaf = lines.size ? strrchr(lines.bytes, '\n') + 1 : "";
    const char *unconfirmed = expected->whole ? NULL : expected->recording->unconfirmed;
    bool is_in_stub = (expected->stub && text_starts_with(leaf, expected->stub)) ||
                      (unconfirmed && text_starts_with(leaf, unconfirmed));
    if (is_in_stub)
        lines.size -= strlen(leaf) + 1;
    const char *own = strstr(buffer_text(&lines), expected->calls[0]);
    size_t count = 0;
    bool matches = false;
    while (own && !matches && expected->calls[count]) {
        buffer_printf(&wanted, "\n%s", expected->calls[count++]);
        matches = count >= expected->fewest && strcmp(own - 1, wanted.bytes) == 0;
    }
    if (!matches || (is_in_stub && !expected->calls[count]) || !walk->rooted)
        fail_msg("the workload has no such stack (%s):%s",
                 walk->ending   ? walk->ending
                 : walk->rooted ? "rooted"
                                : "not rooted",
                 buffer_text(&lines));
    expected->whole += !expected->calls[count];
}

void recording_expect(struct recording *recording, const char *const *calls, size_t fewest,
                      const char *stub) {
    struct expectation expected = {
        .recording = recording, .calls = calls, .fewest = fewest, .stub = stub};
    size_t most = 0;
    vector_each (sample, &recording->samples) {
        size_t count = 0;
        vector_each (other, &recording->samples)
            count += other->tid == sample->tid;
        if (count > most) {
            most = count;
            expected.tid = sample->tid;
        }
    }
    recording_replay(recording, check, &expected);
    assert_true(expected.whole > 0);
}

struct wound {
    uint8_t *bytes, before[8];
    size_t size;
};

// The pieces' headers are the copier's own, so only what follows them can be anything.
static uint8_t *copied_word(struct recorded_sample *sample, uint64_t *seed) {
    size_t chosen = random_below(seed, sample->extras.size / 8) * 8;
    struct snapshot instant = snapshot_over((uint8_t *)sample->extras.bytes, sample->extras.size);
    size_t piece = 0;
    for (size_t next = 0; next <= chosen; snapshot_next_piece(&instant.remote, &next))
        piece = next;
    size_t first = piece + sizeof(struct copier_piece);
    return (uint8_t *)sample->extras.bytes + (chosen > first ? chosen : first);
}

static struct wound inflict(struct recording *recording, uint64_t *seed) {
    struct wound wound = {.size = sizeof wound.before};
    if (recording->samples.items[0].extras.size && random_below(seed, 2)) {
        size_t index = random_below(seed, RECORDED_SAMPLES);
        wound.bytes = copied_word(
            &recording->samples.items[recording->samples.items[index].extras.size ? index : 0],
            seed);
    } else if (recording->accesses.count && random_below(seed, 3)) {
        struct recorded_access access =
            recording->accesses.items[random_below(seed, recording->accesses.count)];
        uint64_t address = (access.address + random_below(seed, access.size)) & ~UINT64_C(7);
        wound.bytes =
            (uint8_t *)id_map_get_pointer(&recording->pages.pages, address / PAGE) + address % PAGE;
    } else {
        struct recorded_sample *sample =
            &recording->samples.items[random_below(seed, RECORDED_SAMPLES)];
        wound.bytes =
            sample->stack.size < 8 || !random_below(seed, 4)
                ? (uint8_t *)&sample->frame.registers[random_below(seed, REGISTER_COUNT)]
                : (uint8_t *)sample->stack.bytes + random_below(seed, sample->stack.size / 8) * 8;
    }
    memcpy(wound.before, wound.bytes, wound.size);
    random_damage(seed, wound.bytes, wound.size, 1);
    return wound;
}

void recording_survive_damage(struct recording *recording, replayer *replay) {
    unsigned whole = replay(recording), changed = 0;
    uint64_t seed = 5;
    for (int round = 0; round < DAMAGE_ROUNDS; round++) {
        struct wound wounds[256];
        size_t count = (size_t)1 << random_below(&seed, 9);
        for (size_t index = 0; index < count; index++)
            wounds[index] = inflict(recording, &seed);
        alarm(30); // a walk that loops ends the test
        changed += replay(recording) != whole;
        while (count-- > 0)
            memcpy(wounds[count].bytes, wounds[count].before, wounds[count].size);
    }
    alarm(0);
    assert_in_range(changed, DAMAGE_ROUNDS / 10, DAMAGE_ROUNDS - 1);
    assert_int_equal(replay(recording), whole);
}
