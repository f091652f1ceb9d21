#include "runtime/snapshot.h"

#include <string.h>

#include "base/compare.h"
#include "unwind/machine.h"

enum {
    MOST_STEPS_RUN = 1 << 17, // more than the copier's limit, since no thread waits for this
    MOST_TAKEN = 8 << 20,
    SP_IN_REGISTERS = FOR_THIS_MACHINE(19, ARM64_SP) * WORD, // in the kernel's pt_regs
};

// Returns how many of the bytes the piece at `*place` has, and moves past it if it has none.
static size_t read_piece(const struct snapshot *snapshot, size_t *place, uint64_t address,
                         void *bytes, size_t size) {
    struct copier_piece piece;
    memcpy(&piece, snapshot->pieces + *place, sizeof piece);
    uint64_t offset = address - piece.address;
    if (offset >= piece.size) {
        *place = (*place + sizeof piece + ((piece.size + 7) & ~7U)) % snapshot->size;
        return 0;
    }
    size_t count = lesser(size, piece.size - offset);
    memcpy(bytes, snapshot->pieces + *place + sizeof piece + offset, count);
    return count;
}

static bool read_snapshot(struct remote *remote, uint64_t address, void *bytes, size_t size) {
    struct snapshot *snapshot = (struct snapshot *)remote;
    size_t done = 0, began = snapshot->last;
    while (snapshot->size && done < size) {
        size_t count = read_piece(snapshot, &snapshot->last, address + done, (char *)bytes + done,
                                  size - done);
        done += count;
        if (count)
            began = snapshot->last;
        else if (snapshot->last == began)
            break;
    }
    return done == size;
}

uint64_t snapshot_next_piece(const struct remote *remote, size_t *place) {
    const struct snapshot *snapshot = (const struct snapshot *)remote;
    struct copier_piece piece = {0};
    if (*place < snapshot->size)
        memcpy(&piece, snapshot->pieces + *place, sizeof piece);
    *place += sizeof piece + ((piece.size + 7) & ~7U);
    return piece.address;
}

struct snapshot snapshot_over(const uint8_t *pieces, size_t size) {
    return (struct snapshot){{read_snapshot}, pieces, size, 0};
}

static bool take_piece(struct remote *memory, uint64_t address, size_t size,
                       struct buffer *pieces) {
    struct copier_piece piece = {.address = address, .size = (uint32_t)size};
    size_t padded = sizeof piece + ((size + 7) & ~(size_t)7);
    char *room = memset(buffer_reserve(pieces, padded), 0, padded);
    if (!remote_read(memory, address, room + sizeof piece, size))
        return false;
    memcpy(room, &piece, sizeof piece);
    pieces->size += padded;
    return true;
}

// Like the copier, it leaves out the pages that cannot be read.
static void take_range(struct remote *memory, uint64_t from, uint64_t to, struct buffer *pieces) {
    if (!from || from >= to || pieces->size > MOST_TAKEN || to - from > MOST_TAKEN ||
        take_piece(memory, from, to - from, pieces))
        return;
    while (from < to) {
        size_t size = lesser(COPIER_PAGE - from % COPIER_PAGE, to - from);
        take_piece(memory, from, size, pieces);
        from += size;
    }
}

static uint64_t compute(const struct snapshot_step *step, uint64_t value, uint64_t other,
                        struct remote *memory, const struct snapshot_thread *thread) {
    uint64_t number = step->number, word = 0;
    switch (step->action) {
    case SNAPSHOT_CONSTANT:
        return number;
    case SNAPSHOT_REGISTER:
        return number == SP_IN_REGISTERS ? thread->sp : 0;
    case SNAPSHOT_THREAD_POINTER:
        return thread->pointer;
    case SNAPSHOT_THREAD_WORD:
        return thread->word;
    case SNAPSHOT_LOAD:
        return other && remote_read_integer(memory, other + number, step->size, &word) ? word : 0;
    case SNAPSHOT_SCALE:
        return other ? (other << (step->size & 63)) + number : 0;
    case SNAPSHOT_ADD:
        return value + other;
    case SNAPSHOT_AND:
        return other & number;
    case SNAPSHOT_UNTAG:
        word = other & number;
        return word ? other / (word & -word) / 2 : 0;
    default:
        return value;
    }
}

static bool jumps(enum snapshot_action action, uint64_t value, uint64_t other) {
    return action == SNAPSHOT_JUMP || (action == SNAPSHOT_JUMP_IF_ZERO && !value) ||
           (action == SNAPSHOT_JUMP_IF_OTHER && value != other) ||
           (action == SNAPSHOT_JUMP_IF_BELOW && value < other);
}

uint64_t snapshot_take(const struct snapshot_plan *plan, struct remote *memory,
                       struct snapshot_thread thread, struct buffer *pieces) {
    uint64_t values[SNAPSHOT_VALUES] = {0}, next = 0, stack_end = 0;
    for (int count = 0; count < MOST_STEPS_RUN && next < SNAPSHOT_STEPS; count++) {
        const struct snapshot_step *step = &plan->steps[next++];
        uint64_t *value = &values[step->value % SNAPSHOT_VALUES];
        uint64_t other = values[step->other % SNAPSHOT_VALUES], address = *value + step->number;
        if (step->action == SNAPSHOT_END)
            break;
        if (step->action == SNAPSHOT_COPY && *value)
            take_range(memory, address, address + step->size, pieces);
        else if (step->action == SNAPSHOT_COPY_RANGE)
            take_range(memory, *value, lesser(other, address), pieces);
        else if (step->action == SNAPSHOT_STACK_END)
            stack_end = *value;
        else if (jumps(step->action, *value, other))
            next = step->number;
        else
            *value = compute(step, *value, other, memory, &thread);
    }
    return stack_end;
}
