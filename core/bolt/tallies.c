#include "bolt/tallies.h"

#include <string.h>

#include "base/memory.h"
#include "perf/tasks.h"

enum {
    MOST_FILES = 4096
};

void tallies_free(struct tallies *tallies) {
    vector_each (tally, &tallies->others)
        free(*tally);
    vector_free(&tallies->others);
    *tallies = (struct tallies){0};
}

static struct tally *find(const struct tallies *tallies, const char *path) {
    vector_each (tally, &tallies->others)
        if (strcmp((*tally)->path, path) == 0)
            return *tally;
    return NULL;
}

static struct tally *add(struct tallies *tallies, const char *path) {
    size_t size = strlen(path) + 1;
    struct tally *tally = xcalloc(1, sizeof *tally + size);
    memcpy(tally->path, path, size);
    vector_push(&tallies->others, tally);
    return tally;
}

static struct tally *tally_of(struct tallies *tallies, const char *path) {
    struct tally *tally = find(tallies, path);
    if (!tally && tallies->others.count >= MOST_FILES) {
        path = "";
        tally = find(tallies, path);
    }
    return tally ? tally : add(tallies, path);
}

void tallies_map(struct tallies *tallies, struct mappings *code, const struct mmap_record *mmap) {
    uint64_t end = mmap->start + mmap->length;
    if (end <= mmap->start)
        return;
    bool has_file = mmap->path[0] == '/' && !mapping_path_is_anonymous(mmap->path);
    struct tally *tally = tally_of(tallies, has_file ? mmap->path : "");
    mappings_insert(code, (struct mapping){.start = mmap->start, .end = end, .image = tally});
}

void tallies_count(const struct mappings *code, uint64_t address) {
    const struct mapping *mapping = mappings_find(code, address);
    if (mapping)
        ((struct tally *)mapping->image)->samples++;
}

void tallies_take(struct tallies *tallies, struct tallies *taken) {
    taken->inside = tallies->inside;
    tallies->inside = 0;
    vector_each (tally, &tallies->others) {
        if ((*tally)->samples)
            add(taken, (*tally)->path)->samples = (*tally)->samples;
        (*tally)->samples = 0;
    }
}
