#include "linux/proc_scan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"

enum {
    PATH_SIZE = 96,
    SMALL_FILE_LIMIT = 65536,
    LIST_LIMIT = 32 << 20,
};

static char *read_small_file(const char *path, struct buffer *storage) {
    storage->size = 0;
    struct error *error = io_read_file(AT_FDCWD, path, SMALL_FILE_LIMIT, storage);
    bool failed = error != NULL;
    error_free(error);
    return failed || !storage->size ? NULL : buffer_text(storage);
}

static char *read_thread_file(uint32_t pid, uint32_t tid, const char *name,
                              struct buffer *storage) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%u/task/%u/%s", pid, tid, name);
    return read_small_file(path, storage);
}

void proc_list_threads(uint32_t pid, id_list *tids) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%u/task", pid);
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_name[0] != '.')
            vector_push(tids, (uint32_t)strtoul(entry->d_name, NULL, 10));
    closedir(directory);
}

void proc_list_children(uint32_t pid, uint32_t tid, id_list *pids) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%u/task/%u/children", pid, tid);
    SCOPED(buffer_free) struct buffer list = {0};
    error_free(io_read_file(AT_FDCWD, path, LIST_LIMIT, &list));
    char *at = buffer_text(&list);
    for (uint32_t child; (child = (uint32_t)strtoul(at, &at, 10));)
        vector_push(pids, child);
}

const char *proc_thread_name(uint32_t pid, uint32_t tid, struct buffer *storage) {
    char *name = read_thread_file(pid, tid, "comm", storage);
    if (name)
        name[storage->size - 1] = '\0'; // the newline
    return name;
}

char proc_thread_state(uint32_t pid, uint32_t tid) {
    SCOPED(buffer_free) struct buffer storage = {0};
    const char *stat = read_thread_file(pid, tid, "stat", &storage);
    const char *name_end = stat ? strrchr(stat, ')') : NULL;
    if (!name_end || !name_end[1])
        return 'X';
    return name_end[2];
}

// "NUMBER ARGUMENTS... SP PC", or "-1 SP PC", or "running"
bool proc_thread_call(uint32_t pid, uint32_t tid, struct proc_call *call) {
    SCOPED(buffer_free) struct buffer storage = {0};
    char *at = read_thread_file(pid, tid, "syscall", &storage);
    if (!at || !strchr(at, ' '))
        return false;
    *call = (struct proc_call){.number = (int)strtol(at, &at, 10)};
    for (size_t index = 0; call->number >= 0 && index < COUNT_OF(call->arguments); index++)
        call->arguments[index] = strtoull(at, &at, 16);
    call->sp = strtoull(at, &at, 16);
    call->pc = strtoull(at, &at, 16);
    return true;
}

// "RUNNING QUEUED TIMESLICES"
bool proc_thread_queue_time(uint32_t pid, uint32_t tid, uint64_t *queued) {
    char path[PATH_SIZE], text[PATH_SIZE] = "";
    snprintf(path, sizeof path, "/proc/%u/task/%u/schedstat", pid, tid);
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *second = read(fd, text, sizeof text - 1) > 0 ? strchr(text, ' ') : NULL;
    if (second)
        *queued = strtoull(second, NULL, 10);
    return second != NULL;
}

uint16_t proc_descriptor_type(uint32_t pid, uint32_t tid, int descriptor) {
    char path[PATH_SIZE], name[16] = "";
    snprintf(path, sizeof path, "/proc/%u/task/%u/fd/%d", pid, tid, descriptor);
    if (readlink(path, name, sizeof name - 1) < 0)
        return 0;
    if (text_starts_with(name, "socket:"))
        return S_IFSOCK;
    return text_starts_with(name, "pipe:") ? S_IFIFO : 0;
}

uint64_t proc_thread_sleep(uint32_t pid, uint32_t tid) {
    static const char field[] = "\nvoluntary_ctxt_switches:";
    SCOPED(buffer_free) struct buffer storage = {0};
    const char *status = read_thread_file(pid, tid, "status", &storage);
    const char *count = status && strstr(status, "\nState:\tS") ? strstr(status, field) : NULL;
    return count ? strtoull(count + strlen(field), NULL, 10) + 1 : 0;
}

bool proc_inner_tid(uint32_t pid, uint32_t tid, uint32_t *inner) {
    SCOPED(buffer_free) struct buffer storage = {0};
    char *status = read_thread_file(pid, tid, "status", &storage);
    char *next = status ? strstr(status, "\nNSpid:") : NULL;
    *inner = tid;
    if (next)
        for (next += strlen("\nNSpid:"); *next == '\t';)
            *inner = (uint32_t)strtoul(next + 1, &next, 10);
    return status != NULL;
}

// "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH"
static bool parse_mapping(char *line, bool only_code, struct proc_mapping *mapping) {
    mapping->start = strtoull(line, &line, 16);
    mapping->end = strtoull(line + 1, &line, 16);
    if (strnlen(line, 6) < 6 || (only_code && line[3] != 'x'))
        return false;
    mapping->offset = strtoull(line + 6, &line, 16);
    mapping->major = (uint32_t)strtoul(line, &line, 16);
    mapping->minor = (uint32_t)strtoul(line + 1, &line, 16);
    mapping->inode = strtoull(line, &line, 10);
    line[strcspn(line, "\n")] = '\0';
    mapping->path = line + strspn(line, " ");
    return true;
}

static size_t each_mapping(uint32_t tid, bool only_code, mapping_visitor *visit, void *context) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%u/maps", tid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return 0;
    SCOPED_FREE char *line = NULL;
    size_t capacity = 0, count = 0;
    while (getline(&line, &capacity, maps) > 0) {
        struct proc_mapping mapping;
        if (parse_mapping(line, only_code, &mapping)) {
            visit(context, &mapping);
            count++;
        }
    }
    fclose(maps);
    return count;
}

size_t proc_each_mapping(uint32_t tid, mapping_visitor *visit, void *context) {
    return each_mapping(tid, false, visit, context);
}

size_t proc_each_code_mapping(uint32_t tid, mapping_visitor *visit, void *context) {
    return each_mapping(tid, true, visit, context);
}

enum {
    FORKED_WITHOUT_EXEC = 0x40 // the kernel's PF_FORKNOEXEC
};

static uint64_t tick_length(void) {
    return NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
}

bool proc_read_usage(uint32_t pid, struct proc_usage *usage) {
    // Numbered as in proc(5).
    enum {
        STATE = 3,
        PPID,
        FLAGS = 9,
        UTIME = 14,
        STIME,
        CUTIME,
        CSTIME,
        THREADS = 20,
        START = 22,
        RSS = 24
    };
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%u/stat", pid);
    SCOPED(buffer_free) struct buffer storage = {0};
    const char *text = read_small_file(path, &storage);
    // The name in parentheses may itself hold any character.
    char *at = text ? strrchr(text, ')') : NULL;
    if (!at || strlen(at) < strlen(") S "))
        return false;
    at += strlen(") S");
    uint64_t fields[RSS + 1] = {0};
    for (int field = PPID; field <= RSS; field++)
        fields[field] = strtoull(at, &at, 10);

    uint64_t tick = tick_length();
    *usage = (struct proc_usage){
        .parent = (uint32_t)fields[PPID],
        .threads = (uint32_t)fields[THREADS],
        .is_fork = fields[FLAGS] & FORKED_WITHOUT_EXEC,
        .start_time = fields[START],
        .user = fields[UTIME] * tick,
        .system = fields[STIME] * tick,
        .children_user = fields[CUTIME] * tick,
        .children_system = fields[CSTIME] * tick,
        .resident = fields[RSS] * (uint64_t)sysconf(_SC_PAGESIZE),
    };
    // A process that is being reaped shows no threads and no times.
    return usage->threads > 0;
}

static uint64_t number_after(const char *text, const char *key) {
    const char *found = strstr(text, key);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

uint64_t proc_throttled_time(int directory) {
    SCOPED(buffer_free) struct buffer storage = {0};
    error_free(io_read_file(directory, "cpu.stat", SMALL_FILE_LIMIT, &storage));
    const char *text = buffer_text(&storage);
    return number_after(text, "\nthrottled_usec ") * 1000 + number_after(text, "\nthrottled_time ");
}

bool proc_add_group_usage(const char *path, struct proc_usage *total) {
    char text[512];
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, text, sizeof text - 1);
    if (size <= 0)
        return false;
    text[size] = '\0';
    if (text_starts_with(text, "usage_usec ")) {
        total->user += number_after(text, "\nuser_usec ") * 1000;
        total->system += number_after(text, "\nsystem_usec ") * 1000;
    } else if (text_starts_with(text, "user ")) {
        total->user += number_after(text, "user ") * tick_length();
        total->system += number_after(text, "system ") * tick_length();
    } else {
        enum {
            USER,
            NICE,
            SYSTEM,
            IDLE,
            IOWAIT,
            IRQ,
            SOFTIRQ,
            COUNT
        };
        uint64_t ticks[COUNT];
        char *at = text + strlen("cpu");
        for (size_t index = 0; index < COUNT; index++)
            ticks[index] = strtoull(at, &at, 10);
        total->user += (ticks[USER] + ticks[NICE]) * tick_length();
        total->system += (ticks[SYSTEM] + ticks[IRQ] + ticks[SOFTIRQ]) * tick_length();
    }
    return true;
}

bool proc_container_id(uint32_t pid, char id[CONTAINER_ID_LENGTH + 1]) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%u/cgroup", pid);
    SCOPED(buffer_free) struct buffer storage = {0};
    const char *text = read_small_file(path, &storage);
    id[0] = '\0';
    // Where containers nest, the innermost is last. conmon watches one from outside.
    for (const char *at = text; at && *at && !(*id && *at == '\n');) {
        size_t digits = strspn(at, "0123456789abcdef"), prefix = strlen("conmon-");
        bool is_monitor =
            at - text >= (ptrdiff_t)prefix && text_starts_with(at - prefix, "conmon-");
        if (digits == CONTAINER_ID_LENGTH && !is_monitor)
            snprintf(id, CONTAINER_ID_LENGTH + 1, "%.*s", CONTAINER_ID_LENGTH, at);
        at += digits ? digits : 1;
    }
    return text != NULL;
}

long proc_sysctl(const char *name, long fallback) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/sys/%s", name);
    SCOPED(buffer_free) struct buffer storage = {0};
    const char *text = read_small_file(path, &storage);
    return text ? strtol(text, NULL, 10) : fallback;
}

bool proc_list_cgroup(int directory, id_list *pids) {
    SCOPED(buffer_free) struct buffer list = {0};
    struct error *error = io_read_file(directory, "cgroup.procs", SIZE_MAX / 2, &list);
    bool is_of_threads = error && error->errnum == EOPNOTSUPP;
    error_free(error); // Otherwise it has been removed, and is empty.
    if (is_of_threads)
        return false;
    char *rest = buffer_text(&list);
    for (const char *line; (line = strsep(&rest, "\n")) && *line;)
        vector_push(pids, (uint32_t)strtoul(line, NULL, 10));
    struct dirent **entries;
    int count = scandirat(directory, ".", &entries, NULL, NULL);
    for (int index = 0; index < count; index++) {
        const struct dirent *entry = entries[index];
        bool is_below = entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
                        strcmp(entry->d_name, "..") != 0;
        SCOPED_FD int below = is_below ? openat(directory, entry->d_name, O_PATH | O_CLOEXEC) : -1;
        if (below >= 0)
            proc_list_cgroup(below, pids);
        free(entries[index]);
    }
    if (count >= 0)
        free(entries);
    return true;
}
