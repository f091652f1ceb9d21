#include "capture/ledger.h"

#include "base/clock.h"
#include "base/memory.h"
#include "capture/thread_states.h"

#define FIRST_ACCOUNT_LIMIT UINT64_C(16000) // the nanoseconds below which a wait is in the first
// An account that owes this much is reported at once, so that the time appears near when it passed.
#define MOST_OWED (50 * NS_PER_MILLISECOND)
// An older donor is not used: it may no longer be typical, and its generated code may be freed.
#define DONOR_LIFE (10 * NS_PER_SECOND)

enum {
    NEAR_ACCOUNTS = 2
};

static const struct sampled_stack NO_STACK = {.ending = "[no stack]"};
// For a thread of the kernel's, or one in its exec or exit, where the kernel's frames are left out.
static const struct symbol IN_KERNEL = {
    .kind = SYMBOL_NATIVE, .name = "[in the kernel]", .module = "kernel"};
static const struct walked_frame NO_USER_PART = {.label = &IN_KERNEL};

struct kept_stack *kept_stack_new(struct process *process, const struct sampled_stack *stack) {
    size_t frames = stack->frame_count * sizeof *stack->frames;
    size_t kernel = stack->kernel_count * sizeof *stack->kernel;
    struct kept_stack *kept = xreallocarray(NULL, 1, sizeof *kept + frames + kernel);
    *kept = (struct kept_stack){1, process_state(process)->serial, *stack};
    if (!frames && !kernel && stack->rooted) {
        kept->stack.frames = &NO_USER_PART;
        kept->stack.frame_count = 1;
    }
    if (frames)
        kept->stack.frames = memcpy(kept + 1, stack->frames, frames);
    if (kernel)
        kept->stack.kernel = memcpy((char *)(kept + 1) + frames, stack->kernel, kernel);
    return kept;
}

void kept_stack_release(struct kept_stack **kept) {
    if (*kept && --(*kept)->references == 0)
        free(*kept);
    *kept = NULL;
}

bool kept_stack_holds(const struct kept_stack *kept, const struct process *process) {
    const struct process_state *state = process->state;
    return kept && state && kept->state_serial == state->serial;
}

void ledger_free(struct ledger *ledger) {
    for (size_t index = 0; index < ACCOUNT_COUNT; index++)
        kept_stack_release(&ledger->accounts[index].donor);
}

static uint64_t sum_of(const uint64_t *parts) {
    uint64_t sum = 0;
    for (size_t kind = 0; kind < TIME_KINDS; kind++)
        sum += parts[kind];
    return sum;
}

// Reports the parts as intervals that follow each other up to `end`.
static void report(const struct payee *payee, struct sampled_stack stack,
                   const struct symbol *blocked_state, const uint64_t *parts, uint64_t end) {
    const struct symbol *states[TIME_KINDS] = {blocked_state, &STATE_THROTTLED, &STATE_QUEUED};
    uint64_t time = end - sum_of(parts);
    for (size_t kind = 0; kind < TIME_KINDS; kind++) {
        time += parts[kind];
        struct record sample = {.type = PERF_RECORD_SAMPLE,
                                .pid = payee->process->pid,
                                .tid = payee->tid,
                                .cpu = payee->cpu,
                                .time = time,
                                .sample.period = parts[kind]};
        stack.state = states[kind];
        if (parts[kind])
            payee->report(payee->context, &sample, &stack);
    }
}

static bool has_donor(const struct account *account, const struct payee *payee, uint64_t time) {
    return kept_stack_holds(account->donor, payee->process) &&
           time < account->donor_time + DONOR_LIFE;
}

static void owe(struct account *account, const uint64_t *parts, uint64_t end) {
    double length = (double)sum_of(parts);
    if (length == 0)
        return;
    for (size_t kind = 0; kind < TIME_KINDS; kind++)
        account->owed[kind] += parts[kind];
    double middle = (double)end - length / 2;
    account->middle += (middle - account->middle) * length / (double)sum_of(account->owed);
}

// Returns the end time to report for an account's owed time, which centres it on its intervals.
// Using the current time would put a false peak at the end of a capture.
static uint64_t end_of_debt(const struct account *account, uint64_t now) {
    uint64_t end = (uint64_t)account->middle + sum_of(account->owed) / 2 + 1;
    return end < now ? end : now;
}

// Reports the account's owed time under the lender's donor stack. The timestamp is never before
// that stack was sampled, because its code may not have existed then.
static void pay_to(struct account *account, const struct account *lender, const struct payee *payee,
                   uint64_t time) {
    uint64_t end = end_of_debt(account, time);
    report(payee, lender->donor->stack, lender->blocked_state, account->owed,
           end > lender->donor_time ? end : lender->donor_time);
    memset(account->owed, 0, sizeof account->owed);
}

// The low bits of a time stamp are as good as random.
static uint64_t draw_below(uint64_t limit, uint64_t time) {
    return (uint32_t)id_hash(time) % limit;
}

// Chooses a wait's account by its length, blurred at random. Sampling lengthens a wait a little, so
// sharp bounds could put a stack's sampled waits in one account and its other waits in another.
static size_t account_of_wait(const struct absence *absence) {
    uint64_t length = absence->length + draw_below(absence->length + 1, ~absence->end * 31);
    size_t index = 0;
    while (index + 1 < WAIT_ACCOUNTS && length >= FIRST_ACCOUNT_LIMIT << index)
        index++;
    return index;
}

static void offer_donor(struct account *account, uint64_t limit, const struct payee *payee,
                        const struct absence *absence) {
    if (has_donor(account, payee, absence->end)) {
        if (draw_below(limit, absence->end) >= absence->length)
            return;
        pay_to(account, account, payee, absence->end);
    }
    absence->stack->references++;
    kept_stack_release(&account->donor);
    account->donor = absence->stack;
    account->blocked_state = absence->blocked_state;
    account->donor_time = absence->end;
    pay_to(account, account, payee, absence->end);
}

void ledger_add_absence(struct ledger *ledger, const struct payee *payee,
                        const struct absence *absence) {
    size_t index = absence->was_preempted ? PREEMPTED_ACCOUNT : account_of_wait(absence);
    struct account *account = &ledger->accounts[index];
    if (kept_stack_holds(absence->stack, payee->process)) {
        report(payee, absence->stack->stack, absence->blocked_state, absence->parts, absence->end);
        offer_donor(account, absence->was_preempted ? 1 : FIRST_ACCOUNT_LIMIT << index, payee,
                    absence);
        return;
    }
    if (absence->is_unique) {
        report(payee, NO_STACK, absence->blocked_state, absence->parts, absence->end);
        return;
    }
    owe(account, absence->parts, absence->end);
    ledger->has_debts = true;
    if (sum_of(account->owed) >= MOST_OWED && has_donor(account, payee, absence->end))
        pay_to(account, account, payee, absence->end);
}

void ledger_add_running(struct ledger *ledger, uint64_t length, uint64_t end) {
    owe(&ledger->accounts[RUNNING_ACCOUNT], (uint64_t[TIME_KINDS]){[TIME_RUNNING] = length}, end);
}

void ledger_add_sample(struct ledger *ledger, const struct payee *payee, uint64_t time,
                       const struct sampled_stack *stack) {
    struct account *account = &ledger->accounts[RUNNING_ACCOUNT];
    kept_stack_release(&account->donor);
    account->donor = kept_stack_new(payee->process, stack);
    account->donor_time = time;
    pay_to(account, account, payee, time);
}

void ledger_pay(struct ledger *ledger, const struct payee *payee, uint64_t time) {
    for (size_t index = 0; ledger->has_debts && index < RUNNING_ACCOUNT; index++)
        if (has_donor(&ledger->accounts[index], payee, time))
            pay_to(&ledger->accounts[index], &ledger->accounts[index], payee, time);
    ledger->has_debts = false;
}

// Finds the account whose donor best suits this one, or NULL. Preempted time can use the running
// stack, and a wait can use the stack of a wait of similar length.
static const struct account *find_lender(const struct ledger *ledger, size_t index,
                                         const struct payee *payee, uint64_t time) {
    const struct account *own = &ledger->accounts[index];
    if (has_donor(own, payee, time))
        return own;
    if (index == PREEMPTED_ACCOUNT && has_donor(&ledger->accounts[RUNNING_ACCOUNT], payee, time))
        return &ledger->accounts[RUNNING_ACCOUNT];
    for (size_t distance = 1; index < WAIT_ACCOUNTS && distance <= NEAR_ACCOUNTS; distance++) {
        if (index >= distance && has_donor(own - distance, payee, time))
            return own - distance;
        if (index + distance < WAIT_ACCOUNTS && has_donor(own + distance, payee, time))
            return own + distance;
    }
    return NULL;
}

void ledger_close(struct ledger *ledger, const struct payee *payee, uint64_t time) {
    for (size_t index = 0; index < ACCOUNT_COUNT; index++) {
        struct account *account = &ledger->accounts[index];
        const struct account *lender = find_lender(ledger, index, payee, time);
        if (lender) {
            pay_to(account, lender, payee, time);
        } else {
            report(payee, NO_STACK, ledger->unknown_state, account->owed,
                   end_of_debt(account, time));
            memset(account->owed, 0, sizeof account->owed);
        }
    }
}
