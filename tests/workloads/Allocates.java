import java.io.File;
import java.lang.management.ManagementFactory;
import java.util.Random;

/**
 * Waits for the file "go" in the folder that it is given, and then allocates this many megabytes
 * in threads that it starts only then. Half of the bytes are byte[], a quarter long[] and a quarter
 * Order. It prints the JVM's own count of them, and waits for "go" again.
 *
 * <p>With "large", the byte[] are larger than any thread's buffer. With "paced", it allocates a
 * gigabyte for each second of CPU time for ever, and prints CLOCK_MONOTONIC after each 16 MB.
 * With "once", it ends after one round.
 */
public final class Allocates {
    static final int THREADS = 2;
    static final int ORDER_SIZE = 48;
    static final int LARGE = 4 << 20;
    static final com.sun.management.ThreadMXBean COUNTS =
            (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();

    static volatile Object sink;
    static volatile long checksum;
    static long counted;

    static final class Order {
        long id, customer, price, time;
    }

    // Each of these takes 960 bytes.
    static void buffers() {
        sink = new byte[944];
    }

    static void totals() {
        sink = new long[118];
    }

    static void orders() {
        for (int count = 0; count < 960 / ORDER_SIZE; count++) {
            sink = new Order();
        }
    }

    static void images() {
        sink = new byte[LARGE];
    }

    static void compute(int steps) {
        long value = checksum;
        for (int step = 0; step < steps; step++) {
            value = (value ^ value >>> 7) * 31 + step;
        }
        checksum = value;
    }

    static void allocate(Random random, long bytes, boolean large, int steps) {
        for (long done = 0; done < bytes; done += 960) {
            int choice = random.nextInt(4);
            if (choice == 0) {
                totals();
            } else if (choice == 1) {
                orders();
            } else if (!large) {
                buffers();
            } else if (random.nextInt(LARGE / 960) == 0) {
                images();
            }
            compute(steps);
        }
    }

    static synchronized void report() {
        counted += COUNTS.getThreadAllocatedBytes(Thread.currentThread().getId());
    }

    // Finds the amount of computing that makes 16 MB take 16 ms of CPU time.
    static void pace(Random random) {
        int steps = 300;
        for (int round = 0; round < 60; round++) {
            long began = COUNTS.getCurrentThreadCpuTime();
            allocate(random, 16_000_000, false, steps);
            double spent = (COUNTS.getCurrentThreadCpuTime() - began) / 16e6;
            steps = (int) Math.max(1, steps * (0.7 + 0.3 / spent) + 0.5);
        }
        System.out.println("ready");
        for (;;) {
            allocate(random, 16_000_000, false, steps);
            System.out.println(System.nanoTime());
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        if (arguments[0].equals("paced")) {
            pace(new Random(1));
        }
        File go = new File(arguments[0], "go");
        long bytes = Long.parseLong(arguments[1]) * 1_000_000 / THREADS;
        boolean large = arguments.length > 2 && arguments[2].equals("large");
        Runnable work = () -> {
            allocate(new Random(Thread.currentThread().getId()), bytes, large, 300);
            report();
        };
        allocate(new Random(0), 20_000_000, large, 300);
        report();
        System.out.println("ready");
        for (;;) {
            while (!go.delete()) {
                Thread.sleep(10);
            }
            counted = 0;
            Thread[] threads = new Thread[THREADS];
            for (int index = 0; index < THREADS; index++) {
                threads[index] = new Thread(work, "worker-" + index);
                threads[index].start();
            }
            for (Thread thread : threads) {
                thread.join();
            }
            System.out.println("allocated " + counted);
            if (arguments[arguments.length - 1].equals("once")) {
                return;
            }
        }
    }
}
