// Everything that the walker needs to know about one pc in the code cache, worked out once.
//
// With DebugNonSafepoints, inlining comes from the first PcDesc at or after the sampled address. A
// timer interrupt reports the instruction after the slow one, so using only later entries would
// blame the wrong inlined method.
#pragma once

#include "runtime/hotspot/jvm_blob.h"

struct jvm_site {
    struct jvm_blob *blob;
    struct return_rule traced;
    bool is_traced;
    bool is_safepoint; // the method's tables describe exactly this pc
    bool follows_call;
    bool pops_after_call;           // words that are no part of the frame's nominal size
    const struct symbol *own_label; // of the blob itself, with nothing inlined and no line
    uint16_t label_count;
    const struct symbol *labels[]; // innermost first; of the next described pc, if this is none
};

// NULL if no blob holds `pc`. The result is up to date for a sample at `time`.
struct jvm_site *jvm_site_at(struct jvm *jvm, uint64_t pc, uint64_t time);

// The same for a pc at which a thread was interrupted. Most of those are met only once, so unless
// the JVM describes all its code, this leaves out what holds only for a safepoint or a call.
struct jvm_site *jvm_interrupted_site_at(struct jvm *jvm, uint64_t pc, uint64_t time);

// The blob's own label, with the inlined methods that the pc may as well belong to.
const struct symbol *jvm_site_inclusive_label(struct jvm *jvm, const struct jvm_site *site,
                                              uint64_t time);

// The way to the caller as the code at `pc` shows it.
struct return_rule jvm_site_trace(struct jvm *jvm, struct jvm_site *site, uint64_t pc);
