// Estimates how often each branch and call of a function was taken, from samples of its addresses.
//
// The targets of indirect jumps are not guessed, because BOLT discards a function's whole profile
// over one unknown edge. BOLT's own inference works only on stale YAML profiles, and would need a
// second run.
#pragma once

#include "base/id_map.h"
#include "base/vector.h"

enum flow_kind {
    FLOW_UNNAMED, // BOLT has no such edge, or its end is not known; these are not reported
    FLOW_ENTERS,  // the function, at its start
    FLOW_TAKEN,   // a direct jump, branch or call
    FLOW_FALLS,   // from the last instruction of a block into the next block; in order of offset
    FLOW_RETURNS,
};

// Offsets count from the function's start. A call or a jump may lead outside the function.
struct flow_branch {
    enum flow_kind kind;
    int64_t from, to;
    double rate; // about the square root of the samples of an instruction that runs this often
};

typedef VECTOR(struct flow_branch) flow_branches;

// `samples` has counts by offset. Code that cannot be decoded gives only the flow that enters it.
void flow_infer(const uint8_t *code, size_t size, const struct id_map *samples,
                flow_branches *branches);
