#include "runtime/waits.h"

// Before 3.11, a method's name lacks its class.
const struct wait_rule python_waits[] = {
    WAIT_RULE(BELOW_FUNCTION, WAIT_LOCK, "take_gil*", "PyEval_RestoreThread",
              "lock_PyThread_acquire_lock", "rlock_acquire", "thread_*lock_acquire*",
              "thread_*lock___enter__*", "[built-in acquire*", "[built-in __enter__]",
              "threading.Semaphore.acquire"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_OTHER, "threading.*wait*", "threading.*join",
              "PyThread_acquire_lock_timed", "queue_SimpleQueue_get*", "subprocess.*communicate",
              "subprocess.*wait"),
    WAIT_RULE(DIRECTLY_IN_FUNCTION, WAIT_SLEEP, "time_sleep", "pysleep", "[built-in sleep]"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_IDLE, "socket.*accept", "threading._shutdown",
              "gunicorn.arbiter.*sleep", "gunicorn.workers.sync.*wait"),
    WAIT_RULE(DIRECTLY_IN_FUNCTION, WAIT_SOCKET, "selectors.*select"),
    WAIT_RULE(DIRECTLY_IN_FUNCTION, WAIT_IDLE, "concurrent.futures.thread._worker",
              "socketserver.*serve_forever", "asyncio.base_events.*_run_once",
              "gunicorn.workers.gthread.*run"),
    WAIT_RULE(DIRECTLY_IN_FUNCTION, WAIT_OTHER, "[built-in get]"),
    {0},
};
