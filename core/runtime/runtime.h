// What jitprof knows of one language runtime. Nothing outside core/runtime names one.
//
// To add a runtime:
//
//  1. Make the folder core/runtime/NAME, with a file that defines `NAME_runtime`. The build finds
//     it by the folder's name. Begin that file with the upstream sources that you rely on.
//  2. Give it `load`. Its processes are now listed in the manifest.
//  3. If it writes a perf map or a jitdump, give it a `dialect`; for a file of another kind,
//     `formats`. To name its code from memory instead, give it `attach` and `name_code`.
//  4. If its generated code is mapped from a file, give it `code_heap`.
//  5. For frames that unwind tables and frame pointers cannot follow, give it `step`. Where its
//     threads' stacks end in functions of its own, give it `thread_entries`.
//  6. For thread names longer than the kernel's, give it `name_thread`.
//  7. Give it `activities`, so that reports tell its own work from the application's. If it
//     ships without symbols, give it `unnamed_work` too. In the folder's waits.c, define
//     `NAME_waits`: the rules of runtime/waits.h, of which there may be none.
//  8. If its Lua needs C, define `const luaL_Reg NAME_modules[]` in the folder's bind.c.
//  9. Add lua/jitprof/runtime/NAME/init.lua, a recipe, and tests/runtime/NAME/replay_test.c.
//
// A runtime's state has three lifetimes. What `load` makes serves every process that maps that ELF
// file. What `attach` makes belongs to one process, until it execs or ends. And memory of the
// target that was read for one batch of samples may have changed by the next.
//
// Only `name` and `load` are required. The functions must only read the target. Each unwinding
// thread loads and attaches by itself, so they need no lock, and must keep nothing in globals.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "runtime/snapshot.h"
#include "source/probe_site.h"
#include "symbols/feed.h"
#include "unwind/walk.h"

// A process that has mapped the runtime's file. The pointers outlive the instance.
struct runtime_process {
    uint32_t pid;
    struct elf_image *image;
    uint64_t bias;              // added to the file's own addresses
    struct remote *live;        // sees the process as it is now
    struct remote_cache *pages; // of `live`; emptied before each batch
    const char *mode;           // as the recipe gave it; the runtime says what it takes
    bool wants_lines;
};

enum step {
    STEP_NOT_MINE, // the frame is left to the next runtime, or to the native unwinder
    STEP_MOVED,    // it has added its frames, and moved the walk to their caller
    STEP_ENDED,
};

enum {
    KERNEL_NAME_LIMIT = 15
};

struct thread_query {
    uint32_t tid;            // in the process's own pid namespace
    uint64_t seen;           // a time at which the thread ran
    const char *kernel_name; // NULL where that is only inherited
};

// What a frame is, or what a sample was spent on.
enum activity {
    ACTIVITY_APPLICATION,
    ACTIVITY_LIBRARY, // a shared library, or the language's standard one
    ACTIVITY_GC,
    ACTIVITY_JIT,
    ACTIVITY_RUNTIME,
    ACTIVITY_KERNEL,
    ACTIVITY_IDLE,    // only of a sample: its thread waits for work
    ACTIVITY_UNKNOWN, // only of a sample: it has no stack
    ACTIVITY_COUNT,
};

enum rule_subject {
    BY_FUNCTION,
    BY_MODULE,
    BY_THREAD
};

// Rules go by names alone, so that they serve any profile when it is read. The first match counts.
struct activity_rule {
    enum rule_subject subject;
    const char *pattern; // * is any text, and ? one character
    enum activity activity;
    bool may_be_gc; // the name leaves open whether this is garbage collection
};

// A rule by function or module looks at the frames up to the nearest managed one, and that one.
struct work_rule {
    enum rule_subject subject;
    const char *pattern;
    const char *work;
    bool names_caller;
};

// For a runtime that ships without symbols. Each run of its frames that have no name becomes one,
// such as "[TITLE WORK under CALLER]". A file that a rule names counts as the runtime's own below
// such a frame.
struct unnamed_work {
    const char *title;
    const struct work_rule *rules; // the first match counts; they end with one that has no pattern
};

struct runtime {
    const char *name;
    // Its generated code uses the frame pointer as any other register.
    bool lacks_frame_pointers;
    // `attach` and `plan_snapshot` need only the file, and are called as soon as that is mapped.
    bool plans_at_once;

    // How the runtime writes names in a perf map or jitdump. When a file's writer is unknown, every
    // runtime's dialect is tried. So unless `is_own` is set, a dialect must reject any name that
    // could be another runtime's.
    struct jit_dialect dialect;
    // A part of the path of the file from which it maps generated code.
    const char *code_heap;
    // Each of these lists ends with an item of zeros.
    const struct feed_format *const *formats;
    const char *const *thread_entries; // the functions in which its threads start
    const struct activity_rule *activities;

    const struct unnamed_work *unnamed_work;

    // Whether the file holds this runtime. It may set `loaded`, which `unload` then gets.
    bool (*load)(struct elf_image *image, const char *file_name, void **loaded);
    void (*unload)(void *loaded);

    // Creates the instance that the functions below take. Fails with the code "starting" if a later
    // try may succeed. It may return both an instance and an error, which then says why the
    // instance can do only part of its work.
    struct error *(*attach)(void *loaded, const struct runtime_process *process, void **instance);
    void (*detach)(void *instance);

    // All samples of the batch have been taken by now.
    void (*begin_batch)(void *instance);
    // The names that `name_code` has sent so far are in another file, and must be sent again.
    void (*begin_segment)(void *instance);

    // Adds the steps with which the BPF copier copies the runtime's state at the moment of a
    // sample. The walk finds that memory in `instant`. This is called in each batch until it
    // returns true, which makes the plan final. Until then, the latest steps are used as a draft.
    bool (*plan_snapshot)(void *instance, struct plan_builder *builder);
    // Returns a thread's value for SNAPSHOT_THREAD_WORD. It is called once there is a plan. If it
    // returns 0, it is called again in a later batch.
    uint64_t (*thread_word)(void *instance, struct thread_query query);

    void (*begin_walk)(void *instance);
    enum step (*step)(void *instance, struct walk *walk);
    // Where the kernel follows frame pointers: whether the code is the runtime's, and if so how to
    // leave it when it has built no frame record.
    bool (*find_rule)(void *instance, const struct walk *walk, uint64_t address,
                      struct return_rule *rule);
    // The native unwinder is stuck. Returns true after moving the walk to a frame further up.
    bool (*bridge_gap)(void *instance, struct walk *walk);
    // May trim or label the frames. Returns true if the stack must be walked again, which happens
    // only once. A runtime with `find_rule`, or with no `step`, also gets the frames that the
    // kernel has followed.
    bool (*end_walk)(void *instance, struct walk *walk);

    // Sends the name of generated code that was on a stack at `time`, unless it has been sent.
    void (*name_code)(void *instance, uint64_t address, const struct code_region *region,
                      uint64_t time, struct symbol_sink sink);
    // Appends the name in UTF-8. After false, a later try may succeed.
    bool (*name_thread)(void *instance, struct thread_query query, struct buffer *name);

    // For an allocation profile, which the runtime recognises by its mode. The first says where to
    // put probes. The second reads the runtime's own count of all bytes allocated so far.
    struct error *(*find_probes)(void *instance, struct allocator_probe probes[ALLOCATOR_PROBES]);
    bool (*count_allocated)(void *instance, uint64_t *bytes);
};

enum {
    MOST_RUNTIMES = 16
};

// Every runtime, and then NULL. Bit N of a `runtime_set` stands for the one at index N.
extern const struct runtime *const RUNTIMES[];
typedef uint32_t runtime_set;

// The dialect of the runtime that wrote a file. For NULL, one that knows the names of them all.
struct jit_dialect runtime_dialect(const struct runtime *writer);

// The kind of symbol file that has this name, or NULL.
const struct feed_format *runtime_find_format(const char *name);

// The runtimes whose `code_heap` this is.
runtime_set runtimes_of_code_heap(const char *path);

// Whether threads are known to start in the function of this name.
bool is_thread_entry(const char *function);

// The C library has up to this many frames of its own below `main` or `start_thread`.
#define FRAMES_BELOW_ENTRY 3

// The runtimes that an ELF file holds, with what each has loaded.
struct runtime_file {
    runtime_set runtimes;
    void *loaded[MOST_RUNTIMES];
};

// Loads the file the first time. The result lasts as long as the image.
const struct runtime_file *runtime_file_of(struct elf_image *image, const char *path);

// The name of a runtime with `unnamed_work` that the file holds, or NULL.
const char *runtime_of_unnamed_code(struct elf_image *image, const char *path);

struct runtime_instance {
    const struct runtime *runtime;
    void *state;
    const struct elf_image *image;
};

// Fills `walk->frames`, from `walk->frame` up, with the help of a process's runtimes.
void runtime_unwind(const struct runtime_instance *instances, size_t count, struct walk *walk);
