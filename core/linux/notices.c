#include "linux/notices.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <signal.h>
#include <sys/fanotify.h>
#include <sys/socket.h>

#include "base/memory.h"

enum {
    EXEC_BATCH = 32, // each notice holds a descriptor until it is closed
    SIGNAL_BITS = 0x7f,
    EVENT_OFFSET = NLMSG_HDRLEN + sizeof(struct cn_msg),
    KIND_OFFSET = EVENT_OFFSET + offsetof(struct proc_event, what),
    STATUS_OFFSET = EVENT_OFFSET + offsetof(struct proc_event, event_data.exit.exit_code),
    CRASH_QUEUE_BYTES = 4 << 20,
};

// The header's names for these moved between kernel versions.
#define KIND_ANSWER 0U
#define KIND_EXIT 0x80000000U

int exec_notices_open(int file, bool is_library) {
    uint64_t event = is_library ? FAN_OPEN : FAN_OPEN_EXEC; // the loader opens one as any file
    SCOPED_FD int notices =
        fanotify_init(FAN_CLASS_NOTIF | FAN_CLOEXEC | FAN_NONBLOCK, O_RDONLY | O_CLOEXEC);
    if (notices < 0 || fanotify_mark(notices, FAN_MARK_ADD, event, file, NULL) < 0)
        return -1;
    return take_fd(&notices);
}

bool exec_notices_read(int notices, id_list *pids) {
    bool complete = true;
    struct fanotify_event_metadata batch[EXEC_BATCH];
    for (ssize_t size; (size = read(notices, batch, sizeof batch)) > 0;) {
        for (size_t index = 0; index < (size_t)size / sizeof *batch; index++) {
            release_fd(&batch[index].fd);
            if (batch[index].mask & FAN_Q_OVERFLOW)
                complete = false;
            else if (batch[index].pid > 0) // 0 is outside our pid namespace
                vector_push(pids, (uint32_t)batch[index].pid);
        }
    }
    return complete && errno == EAGAIN;
}

// Every fork, exec and exit on the machine is broadcast. This drops the rest inside the kernel.
static bool keep_only_crashes(int notices) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, KIND_OFFSET), // loads are big-endian
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, KIND_ANSWER, 10, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(KIND_EXIT), 0, 8),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, STATUS_OFFSET),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, htonl(SIGNAL_BITS)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(SIGSEGV), 6, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(SIGILL), 5, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(SIGBUS), 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(SIGABRT), 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(SIGFPE), 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(SIGTRAP), 1, 0),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
    };
    struct sock_fprog program = {COUNT_OF(steps), steps};
    return setsockopt(notices, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0;
}

static bool request(int notices, uint32_t operation) {
    char bytes[EVENT_OFFSET + sizeof operation];
    struct nlmsghdr header = {.nlmsg_len = sizeof bytes, .nlmsg_type = NLMSG_DONE};
    struct cn_msg message = {.id = {CN_IDX_PROC, CN_VAL_PROC}, .len = sizeof operation};
    memcpy(bytes, &header, sizeof header);
    memcpy(bytes + NLMSG_HDRLEN, &message, sizeof message);
    memcpy(bytes + EVENT_OFFSET, &operation, sizeof operation);
    return send(notices, bytes, sizeof bytes, 0) == sizeof bytes;
}

static bool next_event(int notices, struct proc_event *event) {
    for (;;) {
        char bytes[EVENT_OFFSET + sizeof *event] = {0};
        struct sockaddr_nl sender = {0};
        socklen_t size = sizeof sender;
        ssize_t got = recvfrom(notices, bytes, sizeof bytes, 0, (struct sockaddr *)&sender, &size);
        if (got < 0 && errno != ENOBUFS)
            return false;
        if (got > 0 && sender.nl_pid == 0) { // from the kernel
            memcpy(event, bytes + EVENT_OFFSET, sizeof *event);
            return true;
        }
    }
}

int crash_notices_open(void) {
    SCOPED_FD int notices =
        socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_CONNECTOR);
    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC};
    if (notices < 0 || !keep_only_crashes(notices) ||
        bind(notices, (struct sockaddr *)&address, sizeof address) < 0 ||
        !request(notices, PROC_CN_MCAST_LISTEN))
        return -1;
    setsockopt(notices, SOL_SOCKET, SO_RCVBUF, &(int){CRASH_QUEUE_BYTES}, sizeof(int));
    // The kernel answers at once, or, from inside a pid or user namespace, not at all.
    for (struct proc_event event; next_event(notices, &event);)
        if (event.what == KIND_ANSWER)
            return event.event_data.ack.err ? -1 : take_fd(&notices);
    return -1;
}

void crash_notices_close(int notices) {
    if (notices < 0)
        return;
    request(notices, PROC_CN_MCAST_IGNORE); // closing alone leaves the broadcasts on
    close(notices);
}

void crash_notices_read(int notices, crash_list *crashes) {
    for (struct proc_event event; next_event(notices, &event);)
        if (event.what == KIND_EXIT)
            vector_push(crashes,
                        (struct crash){(uint32_t)event.event_data.exit.process_tgid,
                                       (int)(event.event_data.exit.exit_code & SIGNAL_BITS)});
}
