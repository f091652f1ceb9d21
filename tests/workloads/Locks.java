import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Timer;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/**
 * Two keepers take each lock in turn, for a few milliseconds, and each has a clerk wait for it in a
 * method of that keeper's own. Other threads wait for what is no lock. It prints a line each round.
 * With "deadlock", two threads wait for each other for good.
 */
public class Locks {
    interface Action {
        void run() throws Exception;
    }

    interface Guard {
        void hold(Action inside) throws Exception;
    }

    static final class Ledger {}

    static final ReentrantLock till = new ReentrantLock();
    static final ReentrantReadWriteLock prices = new ReentrantReadWriteLock();
    static final Semaphore seats = new Semaphore(1);
    static final LinkedBlockingQueue<Action> errands = new LinkedBlockingQueue<>();
    static volatile Ledger ledger = new Ledger();
    static volatile boolean isOnErrand;
    static Thread clerk;

    static void inLedger(Action inside) throws Exception {
        synchronized (ledger) {
            inside.run();
        }
    }

    static synchronized void inClass(Action inside) throws Exception {
        inside.run();
    }

    static void inLock(Lock lock, Action inside) throws Exception {
        lock.lock();
        inside.run();
        lock.unlock();
    }

    static void inSeat(Action inside) throws Exception {
        seats.acquire();
        inside.run();
        seats.release();
    }

    static void afterAnn(Guard guard) throws Exception {
        guard.hold(() -> {});
    }

    static void afterBob(Guard guard) throws Exception {
        guard.hold(() -> {});
    }

    static void contend(boolean isAnn, Guard held, Guard wanted) throws Exception {
        CountDownLatch done = new CountDownLatch(1);
        held.hold(() -> {
            errands.put(() -> {
                isOnErrand = true;
                if (isAnn)
                    afterAnn(wanted);
                else
                    afterBob(wanted);
                isOnErrand = false;
                done.countDown();
            });
            while (!isOnErrand || clerk.getState() == Thread.State.RUNNABLE)
                Thread.sleep(1);
            Thread.sleep(5);
        });
        done.await();
    }

    static void keep(boolean isAnn) throws Exception {
        // The JVM records the owner in another way while a lock has never been fought over.
        if (isAnn)
            ledger = new Ledger();
        contend(isAnn, Locks::inLedger, Locks::inLedger);
        contend(isAnn, Locks::inClass, Locks::inClass);
        contend(isAnn, inside -> inLock(till, inside), inside -> inLock(till, inside));
        contend(isAnn, inside -> inLock(prices.writeLock(), inside),
                inside -> inLock(prices.readLock(), inside));
        contend(isAnn, Locks::inSeat, Locks::inSeat);
    }

    static Thread repeat(String name, Action action) {
        Thread thread = new Thread(() -> {
            try {
                while (true)
                    action.run();
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        }, name);
        thread.start();
        return thread;
    }

    static void readReply(Socket socket) throws Exception {
        socket.getInputStream().read();
    }

    static void nap() throws Exception {
        Thread.sleep(20);
    }

    static void awaitNews(Object news) throws Exception {
        synchronized (news) {
            news.wait(20);
        }
    }

    static void deadlock() throws Exception {
        CountDownLatch both = new CountDownLatch(2);
        Action meet = () -> {
            both.countDown();
            while (both.getCount() > 0)
                Thread.yield();
        };
        Thread ann = repeat("ann", () -> inLedger(() -> {
            meet.run();
            afterBob(inside -> inLock(till, inside));
        }));
        Thread bob = repeat("bob", () -> inLock(till, () -> {
            meet.run();
            afterAnn(Locks::inLedger);
        }));
        while (!till.hasQueuedThread(ann) || bob.getState() != Thread.State.BLOCKED)
            Thread.sleep(1);
        System.out.println("ready");
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length > 0) {
            deadlock();
            return;
        }
        ServerSocket door = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        Socket near = new Socket(door.getInetAddress(), door.getLocalPort()), far = door.accept();
        repeat("acceptor", door::accept);
        repeat("reader", () -> readReply(near));
        repeat("napper", Locks::nap);
        repeat("listener", () -> awaitNews(door));
        java.util.concurrent.Executor pool = Executors.newSingleThreadExecutor();
        Timer timer = new Timer("timer");
        clerk = repeat("clerk", () -> errands.take().run());

        LinkedBlockingQueue<Boolean> forAnn = new LinkedBlockingQueue<>();
        LinkedBlockingQueue<Boolean> forBob = new LinkedBlockingQueue<>();
        LinkedBlockingQueue<Boolean> finished = new LinkedBlockingQueue<>();
        repeat("ann, a keeper with a long name", () -> {
            keep(forAnn.take());
            forBob.put(false);
        });
        repeat("bob", () -> {
            keep(forBob.take());
            finished.put(true);
        });
        for (String line = "ready";; line = "round") {
            forAnn.put(true);
            finished.take();
            far.getOutputStream().write(0);
            pool.execute(timer::purge);
            System.out.println(line);
        }
    }
}
