#include "source/thinning.h"

#include "base/clock.h"
#include "base/compare.h"
#include "base/id_map.h"

#define SHORTEST_CYCLE (20 * NS_PER_MILLISECOND)
#define CYCLE_FOR_EACH_DESCRIPTOR (NS_PER_MILLISECOND / 10) // each is switched by a system call

void thinning_count(struct thinning *thinning, uint64_t time) {
    if (!thinning->switches++)
        thinning->counted_since = time;
    uint64_t elapsed = time - thinning->counted_since;
    uint64_t affordable = thinning->switches * NS_PER_SECOND / thinning->allowed;
    if (thinning->switches < thinning->burst &&
        elapsed < thinning->burst * NS_PER_SECOND / thinning->allowed)
        return;
    thinning->skipped = elapsed < affordable ? 1 - (double)elapsed / (double)affordable : 0;
    thinning->switches = 0;
}

bool thinning_is_on(struct thinning *thinning, size_t descriptors, uint64_t *nanoseconds) {
    uint64_t now = clock_now();
    if (thinning->skipped <= 0)
        return true;
    if (now >= thinning->off_until) {
        uint64_t cycle = SHORTEST_CYCLE + descriptors * CYCLE_FOR_EACH_DESCRIPTOR;
        cycle += id_hash(now) % cycle;
        thinning->off_until = now + cycle;
        thinning->on_until = now + 1 + (uint64_t)((double)cycle * (1 - thinning->skipped));
    }
    bool is_on = now < thinning->on_until;
    uint64_t left = (is_on ? thinning->on_until : thinning->off_until) - now;
    *nanoseconds = lesser(left, *nanoseconds);
    return is_on;
}
