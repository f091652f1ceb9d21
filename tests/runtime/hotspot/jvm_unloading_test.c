// A real JVM replaces a class at the worst moment between two reads. The moment at which the JVM
// counts an unloading is a stand-in: the tests begin the epoch themselves.
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "../../core/support.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "linux/proc_scan.h"
#include "runtime/hotspot/jvm_method.h"
#include "runtime/hotspot/jvm_site.h"

enum {
    ROUNDS = 6,
    SEARCHED_BYTES = 4 << 20,
    SEARCH_STEP = 128
};

struct target {
    pid_t pid;
    int orders, answers;
    unsigned generation;
    struct remote_process process;
    struct elf_image *library;
    uint64_t bias;
};

static void find_library(void *context, const struct proc_mapping *mapping) {
    struct target *target = context;
    if (target->library || !text_ends_with(mapping->path, "/libjvm.so"))
        return;
    assert_ok(elf_image_open(open(mapping->path, O_RDONLY | O_CLOEXEC), &target->library));
    assert_true(elf_image_bias(target->library, mapping->start, mapping->end - mapping->start,
                               mapping->offset, &target->bias));
}

static bool find_export(void *context, const char *name, uint64_t *address) {
    const struct target *target = context;
    if (!elf_image_find_symbol(target->library, name, address))
        return false;
    *address += target->bias;
    return true;
}

static void replace_class(struct target *target) {
    char byte = '\n';
    assert_int_equal(write(target->orders, &byte, 1), 1);
    assert_int_equal(read(target->answers, &byte, 1), 1);
    target->generation++;
}

static int start(void **state) {
    SCOPED(buffer_free) struct buffer java = {0}, classes = {0};
    buffer_printf(&java, "%s/jdk25/bin/java", getenv("JITPROF_TOOLS"));
    buffer_printf(&classes, "%s/workloads", getenv("JITPROF_BUILD"));
    if (access(java.bytes, X_OK) != 0)
        return 0;
    int input[2], output[2];
    assert_int_equal(pipe2(input, O_CLOEXEC) | pipe2(output, O_CLOEXEC), 0);
    struct target *target = *state = xcalloc(1, sizeof *target);
    *target = (struct target){.pid = fork(), .orders = input[1], .answers = output[0]};
    if (target->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        // Each class's method is compiled before its first call.
        execl(java.bytes, "java", "-Xmx64m", "-XX:-UsePerfData", "-XX:+UseSerialGC", "-Xcomp",
              "-XX:TieredStopAtLevel=1", "-XX:CompileCommand=quiet",
              "-XX:CompileCommand=compileonly,Gen0*::*", "-cp", classes.bytes, "Generations",
              "on-demand", NULL);
        _exit(127);
    }
    close(input[0]);
    close(output[1]);
    replace_class(target);
    assert_ok(remote_process_open(&target->process, target->pid));
    proc_each_code_mapping((uint32_t)target->pid, find_library, target);
    return 0;
}

static int stop(void **state) {
    SCOPED_FREE struct target *target = *state;
    if (target) {
        kill(target->pid, SIGKILL);
        waitpid(target->pid, NULL, 0);
        remote_process_close(&target->process);
        elf_image_close(target->library);
    }
    return 0;
}

struct reading {
    struct remote_cache pages;
    struct jvm *jvm;
};

static void begin_reading(struct reading *reading, struct target *target) {
    reading->pages = remote_cache_new(&target->process.remote, 64 << 20);
    struct jvm_source source = {&target->process.remote, &reading->pages,
                                .exports = {find_export, target}};
    assert_ok(jvm_open(&source, &reading->jvm));
}

static void end_reading(struct reading *reading) {
    jvm_close(reading->jvm);
    remote_cache_free(&reading->pages);
}

static bool is_of_generation(const struct jvm_site *site, unsigned generation) {
    char name[32];
    (void)snprintf(name, sizeof name, "Gen%05u.applyAsLong(", generation);
    return site && text_starts_with(site->own_label->name, name);
}

// The code of the newest class, which is found while the JVM stands still.
static struct jvm_blob find_newest(struct target *target) {
    SCOPED(end_reading) struct reading reading;
    begin_reading(&reading, target);
    const struct code_heap *heap = reading.jvm->heaps;
    for (; heap < reading.jvm->heaps + reading.jvm->heap_count; heap++)
        for (uint64_t pc = heap->start; pc < heap->start + SEARCHED_BYTES; pc += SEARCH_STEP) {
            const struct jvm_site *site = jvm_site_at(reading.jvm, pc, clock_now());
            if (is_of_generation(site, target->generation))
                return *site->blob;
        }
    fail();
    return (struct jvm_blob){0};
}

static void begin_epoch(struct jvm *jvm) {
    jvm->epoch.number++;
    jvm->epoch.quiet_since = clock_now();
}

TEST(code_that_is_freed_late_in_an_unloading_is_not_named_after_its_successor) {
    struct target *target = *state;
    if (!target) {
        skip();
        return;
    }
    for (int round = 0; round < ROUNDS; round++) {
        SCOPED(end_reading) struct reading reading;
        begin_reading(&reading, target);
        uint64_t pc = find_newest(target).code_start;
        assert_non_null(jvm_blob_at(reading.jvm, pc, clock_now()));
        uint64_t sampled = clock_now();
        begin_epoch(reading.jvm);
        replace_class(target);
        assert_false(is_of_generation(jvm_site_at(reading.jvm, pc, sampled), target->generation));
    }
}

TEST(code_that_is_met_early_is_not_named_after_its_predecessor) {
    struct target *target = *state;
    if (!target) {
        skip();
        return;
    }
    for (int round = 0; round < ROUNDS; round++) {
        SCOPED(end_reading) struct reading reading;
        begin_reading(&reading, target);
        uint64_t method = find_newest(target).method;
        uint64_t sampled = clock_now();
        assert_non_null(jvm_method_at(reading.jvm, method, sampled));

        // The unloading is noticed before the new code is read, or only after that.
        replace_class(target);
        uint64_t pc = find_newest(target).code_start;
        if (round % 2)
            begin_epoch(reading.jvm);
        jvm_site_at(reading.jvm, pc, sampled);
        assert_true(jvm_unloaded_meanwhile(reading.jvm));
        assert_true(
            is_of_generation(jvm_site_at(reading.jvm, pc, clock_now()), target->generation));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_that_is_freed_late_in_an_unloading_is_not_named_after_its_successor),
        cmocka_unit_test(code_that_is_met_early_is_not_named_after_its_predecessor),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
