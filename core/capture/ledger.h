// Charges one thread's time to stacks, when only some of it comes with one.
//
// The length of every interval is known, so the totals are exact. Time without a stack is owed to
// an account, and is paid to the account's donor: a stack that was sampled in an interval of the
// same kind. Waits have an account for each power of two of their length. Within one, a sampled
// wait becomes the donor with a chance in proportion to its length, so no stack is favoured.
#pragma once

#include "capture/chain.h"

// A stack that outlasts its walk. It is named only when it is reported.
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

// Whose time it is, and where it is reported.
struct payee {
    wait_sink *report;
    void *context;
    struct process *process;
    uint32_t tid, cpu;
};

// In the order in which they follow each other.
enum time_kind {
    TIME_BLOCKED,
    TIME_THROTTLED,
    TIME_QUEUED,
    TIME_RUNNING,
    TIME_KINDS
};

// One stay off the CPU.
struct absence {
    uint64_t end;
    uint64_t length;            // of all of it
    uint64_t parts[TIME_KINDS]; // that are to be counted
    struct kept_stack *stack;   // NULL if it has none
    const struct symbol *blocked_state;
    bool was_preempted;
    bool is_unique; // no other stack may stand for its own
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
// The sample takes the time that the thread has run since the one before.
void ledger_add_sample(struct ledger *ledger, const struct payee *payee, uint64_t time,
                       const struct sampled_stack *stack);

// Pays the accounts of time off the CPU that have a donor.
void ledger_pay(struct ledger *ledger, const struct payee *payee, uint64_t time);
// Pays everything. What has no donor in its account or a near one is reported without a stack.
void ledger_close(struct ledger *ledger, const struct payee *payee, uint64_t time);
