#include "runtime/waits.h"

const struct wait_rule v8_waits[] = {
    WAIT_RULE(BELOW_FUNCTION, WAIT_IDLE, "node::TaskQueue<*>::*BlockingPop*", "uv_cond_*wait",
              "node::inspector::*StartIoThreadMain*"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_OTHER, "node::TaskQueue<*>::*BlockingDrain*", "uv_sem_wait",
              "node::SyncProcessRunner::*"),
    {0},
};
