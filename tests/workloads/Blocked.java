import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;

/**
 * Sleeps for 60 ms, waits 40 ms for a monitor and parks for 20 ms, as often as its argument says. It
 * then prints the microseconds that it saw pass in each.
 */
public final class Blocked {
    static final Object monitor = new Object();
    static final Semaphore wanted = new Semaphore(0), held = new Semaphore(0);
    static volatile int entries;

    static void sleeping() throws InterruptedException {
        Thread.sleep(60);
    }

    static void entering() {
        synchronized (monitor) {
            entries++;
        }
    }

    static void parking() {
        LockSupport.parkNanos(20_000_000L);
    }

    static void hold() {
        while (true) {
            wanted.acquireUninterruptibly();
            synchronized (monitor) {
                held.release();
                LockSupport.parkNanos(40_000_000L);
            }
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        Thread holder = new Thread(Blocked::hold, "holder");
        holder.setDaemon(true);
        holder.start();
        long asleep = 0, entering = 0, parked = 0;
        System.out.println("ready");
        for (int round = Integer.parseInt(arguments[0]); round > 0; round--) {
            asleep -= System.nanoTime();
            sleeping();
            asleep += System.nanoTime();

            wanted.release();
            held.acquire();
            entering -= System.nanoTime();
            entering();
            entering += System.nanoTime();

            parked -= System.nanoTime();
            parking();
            parked += System.nanoTime();
        }
        System.out.println("waited " + asleep / 1000 + " " + entering / 1000 + " " + parked / 1000);
    }
}
