// A thread born while events were being attached may have inherited one as well as got its own.
// For each thread and CPU, the event that reports first is the one that counts.
#pragma once

#include "base/id_map.h"
#include "source/rings.h"

static inline bool duplicates_is_one(struct id_map *chosen_events, const struct record *record) {
    uint64_t key = id_pair(record->tid, record->cpu), chosen = id_map_get(chosen_events, key);
    if (!chosen)
        id_map_set(chosen_events, key, record->event_id);
    return chosen && chosen != record->event_id;
}

static inline void duplicates_forget_thread(struct id_map *chosen_events, const struct rings *rings,
                                            uint32_t tid) {
    vector_each (ring, &rings->all)
        id_map_set(chosen_events, id_pair(tid, (uint32_t)ring->cpu), 0);
}
