// Counted stacks. Functions, frames, stacks and threads are numbered, and each is stored once.
#pragma once

#include "base/id_index.h"
#include "base/id_map.h"
#include "base/interner.h"
#include "base/vector.h"
#include "profile/timeline.h"
#include "symbols/symbol.h"

// All compiled forms of a method are one function. Its texts are the profile's own copies.
struct profile_function {
    const char *name, *module;
};

// Whose code a function is, if that is known from something other than its name.
enum owner {
    OWNER_UNKNOWN,
    OWNER_APPLICATION,
    OWNER_LIBRARY
};

struct profile_frame {
    const char *file, *loaded_from;
    const char *includes; // as a symbol has it
    uint32_t function, line;
    enum symbol_kind kind;
    uint32_t is_named; // a function or a VM's named stub; this wide so that no padding is hashed
};

// A stack is its innermost frame and the stack of that frame's caller.
struct profile_stack {
    uint32_t caller, frame;
};

#define EMPTY_STACK 0

struct profile_thread {
    const char *name;
    uint32_t pid, tid;
};

struct profile_entry {
    uint32_t thread, stack;
    bool rooted : 1;
    uint64_t count : 63, weight;
    double weight_squares; // the sum of the squares of the samples' weights
};

struct profile_sample {
    uint64_t time, weight;
    uint32_t entry;
};

struct stack_tree {
    VECTOR(struct profile_stack) stacks;
    struct id_index index; // of the stacks that do not come straight after their caller's
};

// Except with MEASURE_MOMENTS, a sample is an interval that ends at its time and lasts for its
// weight.
enum profile_measure {
    MEASURE_MOMENTS,
    MEASURE_WAITS,
    MEASURE_WALL, // a thread is running unless its stack ends in a marker that says otherwise
    MEASURE_LOCKS,
};

struct profile {
    enum profile_measure measure;
    bool knows_all_methods;        // so that the rest of a runtime's `code_heap` is stubs
    bool splits_lines;             // each source line counts as a function of its own, "name:line"
    bool keeps_times;              // in `samples`, which alone grows with the length of a capture
    struct shared_interner *texts; // NULL until the first is added
    struct item_interner functions, frames, threads;
    VECTOR(uint8_t) owners; // an `enum owner` for each of the first functions
    struct stack_tree tree;
    VECTOR(struct profile_entry) entries;
    struct id_index entry_index;
    VECTOR(struct profile_sample) samples;
    struct timeline timeline;

    uint64_t first_time, last_time; // of the samples
    uint64_t bracket_weight;        // of those between two readings of the CPU counters
    uint64_t unread_weight;         // of waits with no stack, which a lock profile has left out
    uint64_t lost;
    uint64_t throttles; // how often the kernel paused sampling to protect itself
};

uint32_t stack_tree_extend(struct stack_tree *tree, uint32_t caller, uint32_t frame);
void stack_tree_free(struct stack_tree *tree);

struct profile *profile_new(void);
void profile_free(struct profile *profile);

// The profile's own copy of `text`. NULL is taken as "".
const char *profile_keep_text(struct profile *profile, const char *text);
uint32_t profile_add_frame(struct profile *profile, const struct symbol *symbol);
uint32_t profile_add_thread(struct profile *profile, uint32_t pid, uint32_t tid, const char *name);
void profile_set_owner(struct profile *profile, uint32_t function, enum owner owner);
enum owner profile_owner(const struct profile *profile, uint32_t function);
// Returns the number of the entry that it was added to.
uint32_t profile_add_entry(struct profile *profile, struct profile_entry entry);

static inline struct profile_entry profile_entry_of_sample(uint64_t weight) {
    return (struct profile_entry){
        .count = 1, .weight = weight, .weight_squares = (double)weight * (double)weight};
}

static inline void profile_entry_absorb(struct profile_entry *entry, struct profile_entry more) {
    entry->count = (entry->count + more.count) & INT64_MAX;
    entry->weight += more.weight;
    entry->weight_squares += more.weight_squares;
}

static inline void profile_keep_sample(struct profile *profile, struct profile_sample sample) {
    if (profile->keeps_times)
        vector_push(&profile->samples, sample);
    if (profile->timeline.step)
        timeline_add(&profile->timeline, sample.time, sample.entry, sample.weight,
                     profile->measure != MEASURE_MOMENTS);
}

static inline const struct profile_function *profile_function(const struct profile *profile,
                                                              uint32_t function) {
    return (const struct profile_function *)profile->functions.entries.items + function;
}

static inline const struct profile_frame *profile_frame(const struct profile *profile,
                                                        uint32_t frame) {
    return (const struct profile_frame *)profile->frames.entries.items + frame;
}

static inline const struct profile_thread *profile_thread(const struct profile *profile,
                                                          uint32_t thread) {
    return (const struct profile_thread *)profile->threads.entries.items + thread;
}

// The innermost frame of a stack that is not empty.
static inline const struct profile_frame *profile_leaf(const struct profile *profile,
                                                       uint32_t stack) {
    return profile_frame(profile, profile->tree.stacks.items[stack].frame);
}

static inline uint32_t profile_caller(const struct profile *profile, uint32_t stack) {
    return profile->tree.stacks.items[stack].caller;
}
