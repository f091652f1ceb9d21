// A goroutine that waits holds no thread. So only system calls and idle threads are seen.
#include "runtime/waits.h"

const struct wait_rule go_waits[] = {
    WAIT_RULE(BELOW_FUNCTION, WAIT_IDLE, "runtime.findRunnable", "runtime.findrunnable",
              "runtime.stopm", "runtime.stoplockedm", "runtime.gcstopm", "runtime.sysmon",
              "runtime.templateThread", "os/signal.signal_recv", "runtime.notesleep"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_LOCK, "runtime.lock2"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_SLEEP, "syscall.Nanosleep"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_DISK, "syscall.Fsync", "syscall.Fdatasync", "syscall.Pread",
              "syscall.Pwrite"),
    {0},
};
