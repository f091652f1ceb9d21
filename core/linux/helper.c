#include "linux/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "linux/child.h"
#include "linux/fork.h"
#include "linux/root.h"
#include "linux/unix_socket.h"

enum stage {
    STAGE_ISOLATE,
    STAGE_NAMESPACES,
    STAGE_USER,
    STAGE_OPERATION,
};

struct answer {
    enum stage stage;
    int errnum;
};

struct envelope {
    struct answer answer;
    struct iovec data;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
};

static void envelope_prepare(struct envelope *envelope) {
    envelope->data = (struct iovec){&envelope->answer, sizeof envelope->answer};
    envelope->message = (struct msghdr){
        .msg_iov = &envelope->data,
        .msg_iovlen = 1,
        .msg_control = envelope->control,
        .msg_controllen = sizeof envelope->control,
    };
}

// From here to run_helper, the code runs after fork. Exiting closes what it leaves open.

static bool isolate(const struct helper_request *request, int channel) {
    int keep[2 + HELPER_MAX_NAMESPACES] = {channel, request->at};
    memcpy(keep + 2, request->namespaces, request->namespace_count * sizeof *keep);
    return fork_close_descriptors(keep, 2 + request->namespace_count, false) &&
           prctl(PR_SET_DUMPABLE, 0) == 0;
}

static bool join_namespaces(const struct helper_request *request) {
    for (size_t i = 0; i < request->namespace_count; i++)
        if (setns(request->namespaces[i], 0) < 0)
            return false;
    return true;
}

// Only the effective ids change, which are what files and socket peers see. The real and saved
// ones stay ours, so at no moment may that user trace or signal the helper.
static bool become_user(const struct helper_request *request) {
    bool already = geteuid() == request->user.uid &&
                   (request->user.uid != 0 || getegid() == request->user.gid);
    if (!request->as_user || already)
        return true;
    return setgroups(request->user.group_count, request->user.groups) == 0 &&
           setegid(request->user.gid) == 0 && seteuid(request->user.uid) == 0 &&
           prctl(PR_SET_DUMPABLE, 0) == 0;
}

static int create_file(const struct helper_request *request) {
    umask(0);
    return openat(request->at, request->path, O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW,
                  request->mode);
}

static int connect_socket(const struct helper_request *request) {
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    bool ok = fd >= 0 && unix_socket_connect_through(fd, request->at) == 0 &&
              fcntl(fd, F_SETFL, O_NONBLOCK) == 0;
    return ok ? fd : -1;
}

// A joined mount namespace has a /proc of its own, hence `own_descriptors`, opened beforehand.
static int open_regular(const char *path, int own_descriptors) {
    int root = open("/", O_PATH);
    int located = root < 0 ? -1 : root_resolve(root, path, true);
    struct stat status;
    if (located < 0 || fstat(located, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
        return -1;
    }
    struct descriptor_path own = descriptor_path(located);
    return openat(own_descriptors, strrchr(own.text, '/') + 1, O_RDONLY | O_NONBLOCK);
}

// Files of /proc show what the reader's namespaces hold, so it is the helper that must read.
static int copy_file(const struct helper_request *request, int own_descriptors) {
    int from = open_regular(request->path, own_descriptors);
    int copy = from < 0 ? -1 : memfd_create("jitprof", 0);
    if (copy < 0)
        return -1;
    char chunk[16 << 10];
    ssize_t got;
    for (size_t total = 0; (got = read(from, chunk, sizeof chunk)) > 0; total += (size_t)got) {
        errno = EFBIG;
        if (total + (size_t)got > request->limit ||
            pwrite(copy, chunk, (size_t)got, (off_t)total) != got)
            return -1;
    }
    return got < 0 ? -1 : copy;
}

static int perform(const struct helper_request *request, int channel, enum stage *stage) {
    pid_t parent = getppid();
    *stage = STAGE_ISOLATE;
    int own_descriptors = isolate(request, channel) ? open("/proc/self/fd", O_PATH) : -1;
    if (own_descriptors < 0)
        return -1;
    *stage = STAGE_NAMESPACES;
    if (!join_namespaces(request))
        return -1;
    *stage = STAGE_USER;
    // A change of user clears the death signal, so that comes second.
    if (!become_user(request) || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        return -1;
    *stage = STAGE_OPERATION;
    switch (request->operation) {
    case HELPER_CREATE:
        return create_file(request);
    case HELPER_CONNECT:
        return connect_socket(request);
    case HELPER_SOCKET:
        return socket(request->family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    case HELPER_READ:
        return copy_file(request, own_descriptors);
    }
    return -1;
}

static _Noreturn void run_helper(const struct helper_request *request, int channel) {
    struct envelope envelope = {0};
    envelope_prepare(&envelope);
    int fd = perform(request, channel, &envelope.answer.stage);
    if (fd < 0) {
        envelope.answer.errnum = errno;
        envelope.message.msg_controllen = 0;
    } else {
        struct cmsghdr *header = (struct cmsghdr *)envelope.control;
        header->cmsg_len = CMSG_LEN(sizeof fd);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(header), &fd, sizeof fd);
    }
    _exit(sendmsg(channel, &envelope.message, MSG_NOSIGNAL) < 0);
}

struct error *helper_start(const struct helper_request *request, pid_t *pid, int *channel) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno("cannot start a helper process");
    SCOPED_FD int ours = ends[0];
    SCOPED_FD int theirs = ends[1];
    pid_t started = fork_with_signals_blocked();
    if (started < 0)
        return error_errno("cannot start a helper process");
    if (started == 0)
        run_helper(request, theirs);
    *pid = started;
    *channel = take_fd(&ours);
    return NULL;
}

struct error *helper_receive(int channel, const char *what, int *fd) {
    struct envelope envelope = {0};
    envelope_prepare(&envelope);
    ssize_t size = recvmsg(channel, &envelope.message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size != sizeof envelope.answer)
        return error_new("EIO", "%s: the helper process gave no answer", what);
    struct cmsghdr *header = CMSG_FIRSTHDR(&envelope.message);
    if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof *fd)) {
        memcpy(fd, CMSG_DATA(header), sizeof *fd);
        return NULL;
    }
    // An answer of success whose descriptor was dropped on the way means that we have no room.
    errno = envelope.answer.errnum ? envelope.answer.errnum : EMFILE;
    switch (envelope.answer.stage) {
    case STAGE_NAMESPACES:
        return error_errno("%s: cannot join the process's namespaces", what);
    case STAGE_USER:
        return error_errno("%s: cannot become the process's user", what);
    default:
        return error_errno("%s", what);
    }
}

void helper_stop(pid_t pid) {
    if (pid > 0) {
        kill(pid, SIGKILL);
        child_reap_soon(pid);
    }
}
