// Charges each sample to the innermost function of the application on its stack.
//
// A method's jar or assembly is stored as `loaded_from`, and not as its module. Reading that
// location can fail, and one method would then appear as two rows.
#pragma once

#include "profile/select.h"
#include "profile/totals.h"

#define NO_FRAME UINT32_MAX

// The frames are numbers in the profile, or NO_FRAME.
struct blame_key {
    uint32_t method; // the innermost of the application
    uint32_t callee; // the function that it calls
    uint32_t leaf;   // the innermost function outside the kernel
    uint32_t mark;   // a marker at the end of the stack
    uint32_t activity;
};

struct blame {
    struct blame_key key;
    struct amount amount;
};

typedef VECTOR(struct blame) blame_list;

// With a focus, a sample counts only if the method has called one of those functions, directly or
// indirectly. A function in the focus is never the method.
void profile_blame(const struct profile *profile, struct patterns focus, blame_list *list);
