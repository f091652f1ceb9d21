// Attributes all of one thread's time to stacks, although only some intervals were sampled.
//
// The length of every interval is known, so the totals are exact. Intervals are grouped into
// accounts: one for running, one for preemption, and one for each power of two of a wait's length.
// Time without a stack adds up in its account (it is "owed"). It is later reported ("paid") under
// the account's donor, which is the stack of a sampled interval in that account. A sampled wait
// becomes the donor with a chance in proportion to its length, so no stack is favoured.
#pragma once

#include "capture/chain.h"

// A reference-counted copy of a walked stack. Its frames are named only when it is reported.
struct kept_stack {
    unsigned references;
    uint64_t state_serial; // of the process's state, which owns the stack's labels
    struct sampled_stack stack;
};

struct kept_stack *kept_stack_new(struct process *process, const struct sampled_stack *stack);
// Sets `*kept`, which may be NULL, to NULL.
void kept_stack_release(struct kept_stack **kept);
// Whether there is a stack, and it can still be named.
bool kept_stack_holds(const struct kept_stack *kept, const struct process *process);

// Takes a sample that ends at its time and lasts for its period.
typedef void wait_sink(void *context, struct record *sample, const struct sampled_stack *stack);

// The thread that the time belongs to, and the sink that receives it.
struct payee {
    wait_sink *report;
    void *context;
    struct process *process;
    uint32_t tid, cpu;
};

// The phases of a wait, in the order in which they happen.
enum time_kind {
    TIME_BLOCKED,
    TIME_THROTTLED,
    TIME_QUEUED,
    TIME_RUNNING,
    TIME_KINDS
};

// One interval that a thread spent off the CPU.
struct absence {
    uint64_t end;
    uint64_t length;            // of all of it
    uint64_t parts[TIME_KINDS]; // that are to be counted
    struct kept_stack *stack;   // NULL if it has none
    const struct symbol *blocked_state;
    bool was_preempted;
    bool is_unique; // it must not be reported under another wait's stack
};

enum {
    WAIT_ACCOUNTS = 16,
    PREEMPTED_ACCOUNT = WAIT_ACCOUNTS,
    RUNNING_ACCOUNT,
    ACCOUNT_COUNT
};

struct account {
    struct kept_stack *donor;
    const struct symbol *blocked_state; // the donor's
    uint64_t donor_time;
    uint64_t owed[TIME_KINDS];
    double middle; // of the intervals that are owed, weighted by their lengths
};

// All zeros is an empty one.
struct ledger {
    struct account accounts[ACCOUNT_COUNT];
    const struct symbol *unknown_state; // for blocked time with no donor
    bool has_debts;
};

void ledger_free(struct ledger *ledger);

void ledger_add_absence(struct ledger *ledger, const struct payee *payee,
                        const struct absence *absence);

void ledger_add_running(struct ledger *ledger, uint64_t length, uint64_t end);
// Reports the running time since the previous sample under this sample's stack.
void ledger_add_sample(struct ledger *ledger, const struct payee *payee, uint64_t time,
                       const struct sampled_stack *stack);

// Reports the off-CPU time that is owed, in each account that has a donor.
void ledger_pay(struct ledger *ledger, const struct payee *payee, uint64_t time);
// Reports all time that is owed. An account with no donor borrows that of a similar account, or
// else is reported without a stack.
void ledger_close(struct ledger *ledger, const struct payee *payee, uint64_t time);
