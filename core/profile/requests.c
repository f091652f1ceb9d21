#include "profile/requests.h"

#include "base/compress.h"
#include "base/memory.h"
#include "base/text.h"
#include "profile/dictionary.h"
#include "profile/pprof.h"
#include "profile/protobuf.h"

enum {
    // Of one request, unpacked. Pyroscope takes 16,000 samples and a burst of 2 MB, and nginx 1
    // MiB.
    MOST_SAMPLES = 16000,
    MOST_BYTES = 1000 * 1000,
    // What each thing takes at most, besides its texts.
    SERIES_BYTES = 256,
    LABEL_BYTES = 16,
    SAMPLE_BYTES = 40,
    FRAME_BYTES = 64,
    FRAME_USE_BYTES = 3,
    // Pyroscope keeps one of two profiles that have the same labels and the same millisecond.
    NANOSECONDS_BETWEEN_REQUESTS = 1000 * 1000,
};

// The numbers in Pyroscope's push.proto, as MESSAGE_FIELD.
enum {
    PUSH_SERIES = 1,
    SERIES_LABELS = 1,
    SERIES_SAMPLES = 2,
    LABEL_NAME = 1,
    LABEL_VALUE = 2,
    RAW_SAMPLE_PROFILE = 1,
};

// The numbers in OTLP 1.10 and 1.11. Earlier versions give a sample's fields other numbers.
enum {
    EXPORT_RESOURCE_PROFILES = 1,
    EXPORT_DICTIONARY = 2,
    DICTIONARY_LINKS = 4,
    DICTIONARY_ATTRIBUTES = 6,
    DICTIONARY_STACKS = 7,
    STACK_LOCATIONS = 1,
    RESOURCE_PROFILES_RESOURCE = 1,
    RESOURCE_PROFILES_SCOPES = 2,
    RESOURCE_ATTRIBUTES = 1,
    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,
    ANY_VALUE_STRING = 1,
    SCOPE_PROFILES_SCOPE = 1,
    SCOPE_PROFILES_PROFILES = 2,
    SCOPE_NAME = 1,
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLES = 2,
    PROFILE_START = 3,
    PROFILE_DURATION = 4,
    PROFILE_PERIOD_TYPE = 5,
    PROFILE_PERIOD = 6,
    SAMPLE_STACK = 1,
    SAMPLE_VALUES = 4,
};

static const struct dictionary_layout otlp_layout = {
    .mappings = 1,
    .locations = 2,
    .functions = 3,
    .strings = 5,
    .mapping_file = 4,
    .function_name = 1,
    .function_file = 3,
    .location_mapping = 1,
    .location_line = 3,
};

// Some samples that follow each other, in order of their series.
struct run {
    const struct series_sample *samples;
    size_t count;
};

// Takes the samples of the first series off `rest`.
static struct run take_series(struct run *rest) {
    struct run taken = {rest->samples, 0};
    while (taken.count < rest->count && taken.samples[taken.count].series == taken.samples->series)
        taken.count++;
    rest->samples += taken.count;
    rest->count -= taken.count;
    return taken;
}

static void put_text(struct buffer *out, unsigned field, const char *text) {
    SCOPED(buffer_free) struct buffer printable = {0};
    text_append_printable(&printable, text, strlen(text));
    put_nested(out, field, &printable);
}

static struct error *append_pyroscope(struct buffer *out, const struct profile *profile,
                                      const struct description *description, struct run rest) {
    SCOPED(buffer_free) struct buffer message = {0}, part = {0}, pprof = {0};
    while (rest.count) {
        struct run run = take_series(&rest);
        const struct series *series = &description->series[run.samples->series];
        for (size_t index = 0; index < series->label_count; index++) {
            put_text(&part, LABEL_NAME, series->labels[2 * index]);
            put_text(&part, LABEL_VALUE, series->labels[2 * index + 1]);
            put_nested(&message, SERIES_LABELS, &part);
        }
        TRY(pprof_append_samples(&pprof, profile, description, run.samples, run.count));
        put_nested(&part, RAW_SAMPLE_PROFILE, &pprof);
        put_nested(&message, SERIES_SAMPLES, &part);
        put_nested(out, PUSH_SERIES, &message);
    }
    return NULL;
}

static void put_resource(struct buffer *out, const struct series *series) {
    SCOPED(buffer_free) struct buffer resource = {0}, attribute = {0}, value = {0};
    for (size_t index = 0; index < series->label_count; index++) {
        put_text(&attribute, ATTRIBUTE_KEY, series->labels[2 * index]);
        put_text(&value, ANY_VALUE_STRING, series->labels[2 * index + 1]);
        put_nested(&attribute, ATTRIBUTE_VALUE, &value);
        put_nested(&resource, RESOURCE_ATTRIBUTES, &attribute);
    }
    put_nested(out, RESOURCE_PROFILES_RESOURCE, &resource);
}

// `packed` holds the stack's locations, and is emptied.
static uint32_t add_stack(struct dictionary *tables, struct interner *stacks,
                          struct buffer *packed) {
    size_t known = stacks->entries.count;
    uint32_t index = interner_add(stacks, buffer_text(packed), packed->size);
    if (index == known) {
        if (packed->size)
            put_nested(&tables->message, STACK_LOCATIONS, packed);
        put_nested(&tables->out, DICTIONARY_STACKS, &tables->message);
    }
    packed->size = 0;
    return index;
}

// A sample has one value: its count if the type is "samples", and else its weight.
static void put_otlp_profile(struct buffer *out, struct dictionary *tables, struct interner *stacks,
                             const struct description *description, struct run run) {
    SCOPED(buffer_free) struct buffer message = {0}, sample = {0}, packed = {0};
    bool is_counted = strcmp(description->type, "samples") == 0;
    dictionary_put_type(tables, &message, PROFILE_SAMPLE_TYPE, description->type,
                        description->unit);
    for (const struct series_sample *each = run.samples; each < run.samples + run.count; each++) {
        dictionary_pack_stack(tables, each->stack, &packed);
        put_number(&sample, SAMPLE_STACK, add_stack(tables, stacks, &packed));
        buffer_append_uleb128(&packed, is_counted ? each->count : each->weight);
        put_nested(&sample, SAMPLE_VALUES, &packed);
        put_nested(&message, PROFILE_SAMPLES, &sample);
    }
    put_fixed64(&message, PROFILE_START, description->start);
    put_number(&message, PROFILE_DURATION, description->duration);
    if (description->period_type)
        dictionary_put_type(tables, &message, PROFILE_PERIOD_TYPE, description->period_type,
                            description->period_unit);
    put_number(&message, PROFILE_PERIOD, description->period);
    put_nested(out, SCOPE_PROFILES_PROFILES, &message);
}

static struct error *append_otlp(struct buffer *out, const struct profile *profile,
                                 const struct description *description, struct run rest) {
    SCOPED(dictionary_free) struct dictionary tables = {.layout = &otlp_layout, .profile = profile};
    SCOPED(interner_free) struct interner stacks = {0};
    SCOPED(buffer_free) struct buffer request = {0}, resource = {0}, scope = {0}, part = {0};
    dictionary_start(&tables);
    // Each table must start with an empty entry.
    put_nested(&tables.out, DICTIONARY_LINKS, &part);
    put_nested(&tables.out, DICTIONARY_ATTRIBUTES, &part);
    add_stack(&tables, &stacks, &part);
    while (rest.count) {
        struct run run = take_series(&rest);
        put_resource(&resource, &description->series[run.samples->series]);
        put_text(&part, SCOPE_NAME, "jitprof");
        put_nested(&scope, SCOPE_PROFILES_SCOPE, &part);
        put_otlp_profile(&scope, &tables, &stacks, description, run);
        put_nested(&resource, RESOURCE_PROFILES_SCOPES, &scope);
        put_nested(&request, EXPORT_RESOURCE_PROFILES, &resource);
    }
    put_nested(&request, EXPORT_DICTIONARY, &tables.out);
    return compress_append(out, COMPRESS_GZIP, &request);
}

static int compare_samples(const void *one, const void *other) {
    const struct series_sample *left = one, *right = other;
    return COMPARE(id_pair(left->series, left->stack), id_pair(right->series, right->stack));
}

// `samples` has room for one for each entry.
static struct error *merge_samples(const struct profile *profile,
                                   const struct description *description,
                                   struct series_sample *samples, size_t *count) {
    SCOPED(id_map_free) struct id_map series_of_pid = {0}, place_of = {0};
    description_map_series(description, &series_of_pid);
    vector_each (entry, &profile->entries) {
        uint64_t series = id_map_get(&series_of_pid, profile_thread(profile, entry->thread)->pid);
        if (!series)
            return error_new("bad-value", "a process is in no series");
        uint64_t key = id_pair((uint32_t)series, entry->stack), place = id_map_get(&place_of, key);
        if (!place) {
            place = ++*count;
            id_map_set(&place_of, key, place);
            samples[place - 1].series = (uint32_t)series - 1;
            samples[place - 1].stack = entry->stack;
        }
        samples[place - 1].count += entry->count;
        samples[place - 1].weight += entry->weight;
    }
    qsort(samples, *count, sizeof *samples, compare_samples);
    return NULL;
}

static size_t size_of_series(const struct description *description, const struct series *series) {
    size_t size = SERIES_BYTES + (description->comment ? strlen(description->comment) : 0);
    for (size_t index = 0; index < 2 * series->label_count; index++)
        size += LABEL_BYTES + strlen(series->labels[index]);
    return size;
}

// Takes as many samples off `rest` as fit in a request, and at least one. A frame's texts count
// once for each series, since Pyroscope is sent a whole profile for each.
static struct run take_request(const struct profile *profile, const struct description *description,
                               struct run *rest) {
    SCOPED(id_map_free) struct id_map seen = {0};
    struct run taken = {rest->samples, 0};
    for (size_t size = 0; taken.count < rest->count && taken.count < MOST_SAMPLES; taken.count++) {
        const struct series_sample *sample = &taken.samples[taken.count];
        if (!taken.count || sample[-1].series != sample->series)
            size += size_of_series(description, &description->series[sample->series]);
        size += SAMPLE_BYTES;
        for (uint32_t stack = sample->stack; stack; stack = profile_caller(profile, stack)) {
            uint64_t key = id_pair(sample->series, profile->tree.stacks.items[stack].frame);
            size += FRAME_USE_BYTES;
            if (id_map_get(&seen, key))
                continue;
            id_map_set(&seen, key, true);
            const struct profile_frame *frame = profile_leaf(profile, stack);
            const struct profile_function *function = profile_function(profile, frame->function);
            size += FRAME_BYTES + strlen(function->name) + strlen(function->module) +
                    strlen(frame->file);
        }
        if (size > MOST_BYTES && taken.count)
            break;
    }
    rest->samples += taken.count;
    rest->count -= taken.count;
    return taken;
}

struct error *profile_append_requests(struct buffer *out, const struct profile *profile,
                                      const struct description *description,
                                      enum request_format format) {
    SCOPED_FREE struct series_sample *samples =
        xcalloc(profile->entries.count + 1, sizeof *samples);
    struct run rest = {samples, 0};
    TRY(merge_samples(profile, description, samples, &rest.count));
    struct description shifted = *description;
    for (; rest.count; shifted.start += NANOSECONDS_BETWEEN_REQUESTS) {
        SCOPED(buffer_free) struct buffer body = {0};
        struct run run = take_request(profile, description, &rest);
        if (format == REQUEST_PYROSCOPE)
            TRY(append_pyroscope(&body, profile, &shifted, run));
        else
            TRY(append_otlp(&body, profile, &shifted, run));
        uint32_t size = (uint32_t)body.size;
        buffer_append(out, &size, sizeof size);
        buffer_append(out, body.bytes, size);
    }
    return NULL;
}
