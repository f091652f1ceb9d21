#include "runtime/waits.h"

const struct wait_rule hotspot_waits[] = {
    WAIT_RULE(BELOW_FUNCTION, WAIT_LOCK, "ObjectMonitor::enter*", "ObjectMonitor::EnterI*",
              "*Synchronizer::*enter*", "*Runtime*::monitorenter*",
              "SharedRuntime::complete_monitor_locking_C*"),
    // The VM's own locks and pauses are none of the application's.
    WAIT_RULE(BELOW_FUNCTION, WAIT_OTHER, "Mutex::lock*", "Monitor::*", "Parker::*",
              "*PlatformEvent::*", "SafepointSynchronize::*", "VMThread::execute*"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_IDLE, "jni_DestroyJavaVM*", "ContinueInNewThread0",
              "CallJavaMainInNewThread"),
    WAIT_RULE(DIRECTLY_IN_FUNCTION, WAIT_IDLE, "ContinueInNewThread", "[unknown libjli*"),
    WAIT_RULE(ON_THREAD, WAIT_IDLE, "VM Thread", "VM Periodic Tas*", "Service Thread",
              "Monitor Deflati*", "Notification Th*", "Sweeper thread", "StringDedup*", "ZStat",
              "ZUn*", "RuntimeWorker*", "XWorker*", "XD*r", "XStat", "XUn*", "ArchiveWorker*",
              "JFR *"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_IDLE, "GCTaskManager::get_task*", "GangWorker::loop*",
              "CompileQueue::get*", "WatcherThread::sleep*", "VMThread::loop*",
              "ConcurrentG1RefineThread::run*", "ConcurrentMarkThread::run*"),
    {.more = JAVA_WAITS},
};
