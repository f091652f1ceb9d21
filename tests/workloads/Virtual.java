import java.util.concurrent.locks.LockSupport;

// Virtual threads that yield on their way down two kinds of stack, so that most of their frames
// are frozen while they spin. With the argument "collect", their chunks also age and move.
public class Virtual {
    static volatile long sink = 1;

    static long mix(long x) {
        for (int i = 0; i < 30_000; i++) x ^= x << 13 ^ i;
        return x;
    }

    static void spinAtBottom() {
        sink = mix(sink);
    }

    static void spinHalfway() {
        sink = mix(sink);
    }

    static void spinWide() {
        sink = mix(sink);
    }

    // Each yield on the way down finds the chunk too small, which makes a chain of them.
    static void narrow(int depth) {
        if (depth % 5 == 0) Thread.yield();
        if (depth > 0) narrow(depth - 1);
        else spinAtBottom();
        if (depth == 10) spinHalfway();
    }

    // Some of these arguments are passed on the stack.
    static void wide(int depth, long a, long b, long c, long d, long e, long f, long g, long h, long i) {
        if (depth > 0) wide(depth - 1, b, c, d, e, f, g, h, i, a);
        else {
            Thread.yield();
            spinWide();
        }
        sink += a + i;
    }

    static void work(boolean isWide) {
        for (;; isWide = !isWide) {
            if (isWide) wide(12, 0, 1, 0, 8, 0, 1, 0, 16, 1);
            else narrow(30);
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 20; i++) {
            boolean isWide = i % 2 == 0;
            Runnable task = () -> work(isWide);
            Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
        }
        Thread.sleep(500);
        System.out.println("ready");
        for (int turn = 0; turn < 600; turn++) {
            LockSupport.parkNanos(200_000_000);
            if (arguments.length > 0) System.gc();
        }
    }
}
