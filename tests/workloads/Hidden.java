/**
 * Spends 30% of its time in mix(), which is inlined into work() and has no safepoint or call.
 *
 * <p>Each step is the same chain of dependent instructions: mix() has three, and work() seven.
 */
public final class Hidden {
    static volatile long sink = 1;

    static long mix(long x) {
        x *= x + 1;
        x *= x + 3;
        x *= x + 5;
        return x;
    }

    static long work(long x, long rounds) {
        for (long i = 0; i < rounds; i++) {
            x *= x + 7;
            x *= x + 9;
            x *= x + 11;
            x = mix(x);
            x *= x + 13;
            x *= x + 15;
            x *= x + 17;
            x *= x + 19;
        }
        return x;
    }

    public static void main(String[] args) {
        long end = System.nanoTime() + 60_000_000_000L;
        for (int round = 0; System.nanoTime() < end; round++) {
            if (round == 50_000) {
                System.out.println("ready");
            }
            sink = work(sink, round < 50_000 ? 20 : 1_000_000);
        }
    }
}
