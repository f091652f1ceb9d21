// The waits of the JDK, and of the servers that run on any JVM.
#include "runtime/waits.h"

#define LOCKS "java.util.concurrent.locks."
#define CONCURRENT "java.util.concurrent."

const struct wait_rule JAVA_WAITS[] = {
    // Conditions and latches are built from the same parts as locks.
    WAIT_RULE(BELOW_FUNCTION, WAIT_OTHER, LOCKS "*$ConditionObject.await*",
              CONCURRENT "CountDownLatch.await", "java.lang.Object.wait*",
              LOCKS "LockSupport.park*", "*.misc.Unsafe.park", "java.lang.Process*.waitFor*",
              "java.lang.ProcessHandleImpl.waitForProcessExit0"),
    // A synchronizer of another kind may be anything, so it is not taken for a lock.
    WAIT_RULE(BELOW_FUNCTION, WAIT_LOCK, LOCKS "Reentrant*Lock*.lock*",
              LOCKS "Reentrant*Lock*.tryLock*", LOCKS "StampedLock.acquire*",
              CONCURRENT "Semaphore.acquire*", CONCURRENT "Semaphore.tryAcquire"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_SLEEP, "java.lang.Thread.sleep*"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_SOCKET, "java.net.Socket*Stream.socket*0",
              "java.net.PlainSocketImpl.socketConnect", "java.net.*DatagramSocketImpl.receive*",
              "java.net.Inet?AddressImpl.*", "sun.nio.ch.Net.poll*", "sun.nio.ch.Net.connect*",
              "sun.nio.ch.SocketDispatcher.*", "sun.nio.ch.DatagramChannelImpl.receive0",
              "org.apache.tomcat.util.net.NioEndpoint$NioSocketWrapper.fillReadBuffer",
              "org.apache.tomcat.util.net.NioEndpoint$NioSocketWrapper.doWrite"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_DISK, "java.io.RandomAccessFile.*",
              "java.io.FileDescriptor.sync*", "java.io.UnixFileSystem.*",
              "sun.nio.fs.UnixNativeDispatcher.*", "sun.nio.ch.*FileDispatcherImpl.force*"),
    WAIT_RULE(
        BELOW_FUNCTION, WAIT_IDLE, "*.ThreadPoolExecutor.getTask",
        "java.util.concurrent.ForkJoinPool.awaitWork", "java.lang.ref.*ReferenceQueue.remove*",
        "java.lang.ref.Reference.waitForReferencePendingList", "java.net.ServerSocket.implAccept",
        "sun.nio.ch.ServerSocket*.accept", "sun.nio.fs.AbstractWatchService.take",
        "org.eclipse.jetty.util.thread.QueuedThreadPool*.idleJobPoll",
        "org.eclipse.jetty.util.thread.ReservedThreadExecutor*.reservedWait",
        "org.eclipse.jetty.util.thread.ReservedThreadExecutor*.waitForTask",
        "io.netty.util.concurrent.*EventExecutor.takeTask",
        "io.netty.util.HashedWheelTimer$Worker.waitForNextTick",
        "org.jboss.threads.EnhancedQueueExecutor$PoolThreadNode.park",
        "org.apache.catalina.core.StandardServer.await"),
    WAIT_RULE(DIRECTLY_IN_FUNCTION, WAIT_IDLE, "java.util.TimerThread.mainLoop",
              "java.lang.ref.Reference.tryHandlePending",
              "java.util.concurrent.DelayScheduler.loop",
              "sun.nio.fs.LinuxWatchService$Poller.run"),
    WAIT_RULE(ON_THREAD, WAIT_IDLE, "Signal Dispatch*", "Attach Listener", "DestroyJavaVM",
              "Reference Handl*", "Finalizer*", "Common-Cleaner", "process reaper*",
              "VirtualThread-u*"),
    {0},
};
