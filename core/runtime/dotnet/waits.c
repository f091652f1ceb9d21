#include "runtime/waits.h"

#define THREADING "System.Threading."

const struct wait_rule dotnet_waits[] = {
    WAIT_RULE(BELOW_FUNCTION, WAIT_LOCK, THREADING "Monitor.*Enter*", THREADING "Lock.*Enter*",
              THREADING "ReaderWriterLockSlim.*Enter*", THREADING "SpinLock.*Enter*",
              THREADING "SemaphoreSlim.Wait", "AwareLock::Enter*", "JIT_Mon*Enter*",
              "[Monitor.Enter]"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_OTHER, THREADING "Monitor.*Wait*", THREADING "WaitHandle.Wait*",
              THREADING "ManualResetEventSlim.Wait", THREADING "Thread.Join*",
              THREADING "LowLevel*", "System.Collections.Concurrent.BlockingCollection*Take*"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_SLEEP, THREADING "Thread.Sleep*"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_IDLE, "System.Net.Sockets.Socket.Accept",
              "*.HostingAbstractionsHostExtensions.Run", "*.WebApplication.Run",
              "*.ConsoleLoggerProcessor.TryDequeue", "SystemNative_WaitForSocketEvents",
              "System.IO.FileSystemWatcher*.TryReadEvent"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_SOCKET, "System.Net.Sockets.SocketAsyncContext.PerformSync*",
              "System.Net.Sockets.SocketPal.Poll", "System.Net.Sockets.SocketPal.Select*"),
    WAIT_RULE(DIRECTLY_IN_FUNCTION, WAIT_IDLE, THREADING "PortableThreadPool*.WorkerThreadStart",
              THREADING "PortableThreadPool*.GateThreadStart", THREADING "TimerQueue.TimerThread",
              THREADING "PortableThreadPool*.WaitThreadStart", "*.Heartbeat.TimerLoop"),
    WAIT_RULE(ON_THREAD, WAIT_IDLE, ".NET Finalizer", ".NET SynchManag*", ".NET EventPipe",
              ".NET Debug*", ".NET SigHandler", ".NET Signal Han*", ".NET TP Gate", ".NET Timer*",
              ".NET Sockets"),
    {0},
};
