#include "profile/survey.h"

#include "base/text.h"
#include "perf/tasks.h"
#include "profile/activity.h"

static struct surveyed_process *process_of(struct survey *survey, uint32_t pid) {
    if (!id_map_get(&survey->process_index, pid)) {
        vector_push(&survey->processes, (struct surveyed_process){.pid = pid});
        id_map_set(&survey->process_index, pid, survey->processes.count);
    }
    return &survey->processes.items[id_map_get(&survey->process_index, pid) - 1];
}

static void add_sample(struct survey *survey, const struct record *record) {
    while (survey->sample_counts.count <= record->event)
        vector_push(&survey->sample_counts, 0);
    survey->sample_counts.items[record->event]++;
    process_of(survey, record->pid)->samples++;
    if (!survey->first_time || record->time < survey->first_time)
        survey->first_time = record->time;
    if (record->time > survey->last_time)
        survey->last_time = record->time;
}

static void add_mmap(struct survey *survey, const struct record *record) {
    const struct mmap_record *mmap = &record->mmap;
    if (strcmp(mmap->path, "[kernel.kallsyms]_text") == 0)
        survey->kernel_text = mmap->offset;
    if (mmap->build_id_size)
        perf_contents_add_build_id(&survey->contents, mmap->path, mmap->build_id,
                                   mmap->build_id_size);
    if (record->misc & PERF_RECORD_MISC_MMAP_DATA)
        return;
    struct surveyed_process *process = process_of(survey, record->pid);
    process->runtimes |=
        runtimes_of_code_heap(mmap->path) | runtimes_of_module(text_base_name(mmap->path));
    process->generates_code |= strcmp(mmap->path, RECORD_ANONYMOUS_PATH) == 0 ||
                               strstr(mmap->path, "memfd:") ||
                               text_ends_with(mmap->path, "(deleted)");
}

static void add_record(void *context, const struct record *record) {
    struct survey *survey = context;
    if (record->type == PERF_RECORD_SAMPLE)
        add_sample(survey, record);
    else if (record->type == PERF_RECORD_MMAP2)
        add_mmap(survey, record);
    else if (record->type == PERF_RECORD_COMM && record->pid == record->tid)
        process_of(survey, record->pid)->name =
            interner_keep(&survey->contents.texts, record->comm);
}

struct error *survey_take(struct survey *survey, int fd) {
    return perf_read(fd, false, &survey->contents, (struct record_sink){add_record, survey});
}

void survey_free(struct survey *survey) {
    perf_contents_free(&survey->contents);
    vector_free(&survey->sample_counts);
    vector_free(&survey->processes);
    id_map_free(&survey->process_index);
}
