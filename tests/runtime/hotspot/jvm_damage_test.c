// Records samples of a real javac and all the memory that walking them reads, then walks them again
// and again with parts of both overwritten.
#include "../../core/support.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/interner.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/runtime.h"
#include "source/source.h"

enum {
    PAGE = 4096,
    MOST_SAMPLES = 60,
    ROUNDS = 150
};

struct sample {
    struct frame frame;
    struct buffer stack;
};

struct access {
    uint64_t address;
    size_t size;
};

struct recording {
    struct remote_cache front; // reads straight from `pages`, so that each access is seen
    struct remote_process process;
    struct remote_cache pages;
    bool is_recording;
    VECTOR(struct access) accesses;
    VECTOR(struct sample) samples;
    VECTOR(struct code_region) regions;
    struct interner texts;
    struct runtime_process jvm;
};

static bool read_recorded(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    struct recording *recording = (struct recording *)remote;
    bool found = remote_read(&recording->pages.remote, address, bytes, size);
    if (found && recording->is_recording)
        vector_push(&recording->accesses, (struct access){address, size});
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

static void add_region(void *context, const struct proc_mapping *mapping) {
    struct recording *recording = context;
    struct code_region region = {mapping->start, mapping->end, NULL, mapping->offset,
                                 interner_keep(&recording->texts, mapping->path)};
    if (mapping->inode)
        assert_ok(elf_image_open(open(mapping->path, O_RDONLY | O_CLOEXEC), &region.image));
    if (text_ends_with(mapping->path, "/libjvm.so")) {
        recording->jvm = (struct runtime_process){.image = region.image,
                                                  .live = &recording->front.remote,
                                                  .pages = &recording->front,
                                                  .wants_lines = true};
        assert_true(elf_image_bias(region.image, mapping->start, mapping->end - mapping->start,
                                   mapping->offset, &recording->jvm.bias));
    }
    vector_push(&recording->regions, region);
}

static void keep_sample(void *context, const struct record *record) {
    struct recording *recording = context;
    if (record->type != PERF_RECORD_SAMPLE || !record->sample.registers ||
        recording->samples.count == MOST_SAMPLES)
        return;
    struct sample sample = {.frame = frame_from_sample(record->sample.registers)};
    buffer_append(&sample.stack, record->sample.stack, record->sample.stack_size);
    vector_push(&recording->samples, sample);
}

static pid_t start_javac(void) {
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); // a failed test would leave it stopped for ever
        dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
        execlp("javac", "javac", "-Xprint", "java.lang.String", "java.util.HashMap",
               "javax.swing.JTable", "javax.swing.JTree", NULL);
        _exit(127);
    }
    return pid;
}

// Leaves the JVM stopped, so that its memory is still as the last samples saw it.
static void take_samples(struct recording *recording, pid_t pid) {
    struct source source;
    assert_ok(source_open(&source, &(struct source_settings){.event = "cpu-clock",
                                                             .frequency = 499,
                                                             .ring_memory = 8 << 20,
                                                             .registers = SAMPLED_REGISTERS,
                                                             .stack_copy = 32768}));
    usleep(100000);
    uint32_t target = (uint32_t)pid;
    assert_ok(source_attach(&source, &(struct source_scope){.pids = &(id_list){&target, 1, 1}}));
    source_enable(&source, true);
    for (int step = 0; step < 2000 && recording->samples.count < MOST_SAMPLES; step++) {
        usleep(2000);
        source_drain(&source, UINT64_MAX, (struct record_sink){keep_sample, recording});
    }
    kill(pid, SIGSTOP);
    source_close(&source);
}

// Returns how many of the samples are rooted stacks with Java frames.
static unsigned walk_all(struct recording *recording) {
    const struct runtime_file *file = runtime_file_of(recording->jvm.image, "libjvm.so");
    size_t index = (size_t)__builtin_ctz(file->runtimes);
    struct runtime_instance jvm = {.runtime = RUNTIMES[index]};
    error_free(jvm.runtime->attach(file->loaded[index], &recording->jvm, &jvm.state));
    struct walk walk = {
        .find_code = find_code, .context = recording, .memory = recording->jvm.live};
    unsigned whole = 0;
    vector_each (sample, &recording->samples) {
        walk.time = clock_now();
        walk.frame = sample->frame;
        walk.stack = (struct stack_copy){(const uint8_t *)sample->stack.bytes,
                                         frame_sp(&sample->frame), sample->stack.size, false};
        runtime_unwind(&jvm, jvm.state != NULL, &walk);
        assert_true(walk.frames.count < 2048);
        whole += walk.rooted && walk.frames.count && walk.frames.items[walk.frames.count - 1].label;
    }
    vector_free(&walk.frames);
    if (jvm.state)
        jvm.runtime->detach(jvm.state);
    return whole;
}

struct wound {
    uint8_t *bytes, before[8];
    size_t size;
};

static struct wound inflict(struct recording *recording, uint64_t *seed) {
    struct wound wound = {.size = sizeof wound.before};
    if (random_below(seed, 3)) {
        struct access access =
            recording->accesses.items[random_below(seed, recording->accesses.count)];
        uint64_t address = (access.address + random_below(seed, access.size)) & ~UINT64_C(7);
        wound.bytes =
            (uint8_t *)id_map_get_pointer(&recording->pages.pages, address / PAGE) + address % PAGE;
    } else {
        struct sample *sample = &recording->samples.items[random_below(seed, MOST_SAMPLES)];
        wound.bytes =
            sample->stack.size < 8 || !random_below(seed, 4)
                ? (uint8_t *)&sample->frame.registers[random_below(seed, REGISTER_COUNT)]
                : (uint8_t *)sample->stack.bytes + random_below(seed, sample->stack.size / 8) * 8;
    }
    memcpy(wound.before, wound.bytes, wound.size);
    random_damage(seed, wound.bytes, wound.size, 1);
    return wound;
}

static void recording_free(struct recording *recording) {
    vector_each (sample, &recording->samples)
        buffer_free(&sample->stack);
    vector_each (region, &recording->regions)
        elf_image_close(region->image);
    vector_free(&recording->samples);
    vector_free(&recording->regions);
    vector_free(&recording->accesses);
    remote_cache_free(&recording->pages);
    remote_process_close(&recording->process);
    interner_free(&recording->texts);
}

TEST(the_walker_survives_damaged_memory) {
    SCOPED(recording_free)
    struct recording recording = {.front.remote = {read_recorded}, .is_recording = true};
    pid_t pid = start_javac();
    take_samples(&recording, pid);
    assert_int_equal(recording.samples.count, MOST_SAMPLES);
    proc_each_code_mapping((uint32_t)pid, add_region, &recording);
    assert_ok(remote_process_open(&recording.process, pid));
    recording.pages = remote_cache_new(&recording.process.remote, 256 << 20);
    unsigned whole = walk_all(&recording);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    recording.is_recording = false;
    recording.pages.byte_limit = 0;
    assert_true(whole >= MOST_SAMPLES / 6);

    uint64_t seed = 5;
    unsigned changed = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct wound wounds[256];
        size_t count = (size_t)1 << random_below(&seed, 9);
        for (size_t index = 0; index < count; index++)
            wounds[index] = inflict(&recording, &seed);
        alarm(30); // a walk that loops ends the test
        changed += walk_all(&recording) != whole;
        while (count-- > 0)
            memcpy(wounds[count].bytes, wounds[count].before, wounds[count].size);
    }
    alarm(0);
    assert_in_range(changed, ROUNDS / 10, ROUNDS - 1);
    assert_int_equal(walk_all(&recording), whole);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_walker_survives_damaged_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
