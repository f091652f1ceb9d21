#include "runtime/waits.h"

const struct wait_rule v8_waits[] = {
    WAIT_RULE(BELOW_FUNCTION, WAIT_IDLE, "node::TaskQueue<*>::*BlockingPop*",
              "node::inspector::*StartIoThreadMain*"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_OTHER, "uv_sem_wait", "node::SyncProcessRunner::*"),
    WAIT_RULE(DIRECTLY_IN_FUNCTION, WAIT_IDLE, "worker", "node::*PlatformWorkerThread*"),
    {0},
};
