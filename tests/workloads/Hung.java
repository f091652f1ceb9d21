import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.locks.ReentrantLock;

/** Threads that block for good: in a socket, at a monitor, at a lock and in a sleep. */
public class Hung {
    static final Object monitor = new Object();
    static final ReentrantLock lock = new ReentrantLock();
    static volatile int sink;

    static void awaitReply() {
        InetAddress here = InetAddress.getLoopbackAddress();
        try (ServerSocket silent = new ServerSocket(0, 1, here);
                Socket socket = new Socket(here, silent.getLocalPort())) {
            sink = socket.getInputStream().read();
        } catch (IOException problem) {
            throw new IllegalStateException(problem);
        }
    }

    static void enterMonitor() {
        synchronized (monitor) {
            sink++;
        }
    }

    static void takeLock() {
        lock.lock();
    }

    public static void main(String[] arguments) throws InterruptedException {
        lock.lock();
        synchronized (monitor) {
            new Thread(Hung::awaitReply, "a reader with a long name").start();
            new Thread(Hung::enterMonitor, "monitor").start();
            new Thread(Hung::takeLock, "lock").start();
            System.out.println("ready");
            Thread.sleep(Long.MAX_VALUE);
        }
    }
}
