#include "runtime/snapshot.h"

#include <string.h>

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
    size_t count = size < piece.size - offset ? size : piece.size - offset;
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
