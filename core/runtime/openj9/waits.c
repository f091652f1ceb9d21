// The names are those of runtime/vm/ObjectMonitor.cpp and of OMR's thread/common/omrthread.c.
#include "runtime/waits.h"

const struct wait_rule openj9_waits[] = {
    WAIT_RULE(BELOW_FUNCTION, WAIT_LOCK, "objectMonitorEnterBlocking", "*jitMonitorEnt*",
              "*jitMethodMonitorEnt*"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_OTHER, "omrthread_monitor_*", "omrthread_park",
              "internalAcquireVMAccess*"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_SLEEP, "omrthread_sleep*"),
    WAIT_RULE(ON_THREAD, WAIT_IDLE, "JIT Sampler", "JIT-Sampler*", "JIT IProfiler", "IProfiler",
              "JIT Diagnostic*", "Signal Reporter", "Attach API *", "Concurrent Mark*", "Finalize*",
              "VM Runtime Stat*", "DestroyJavaVM*"),
    {.more = JAVA_WAITS},
};
