/**
 * Once it is ready, it is always in main, enter and outer, and mostly in middle and leaf too. The
 * calls are short, so that samples fall on the way into and out of them.
 */
public final class Chain {
    static volatile long result;

    static long leaf(long x) {
        return (x * x + 1009) * (x >> 7) + x;
    }

    static long middle(long x) {
        return leaf(x) + 1;
    }

    static long outer(long x, long steps) {
        for (; steps > 0; steps -= 1 + (x & 1)) x = middle(x);
        return x;
    }

    static long enter(long steps) {
        return outer(result, steps);
    }

    public static void main(String[] arguments) {
        for (int round = 0; round < 30_000; round++) result = enter(4);
        System.out.println("ready");
        result = enter(1L << 34);
    }
}
