import java.util.Random;

/**
 * Spends half of its time in first() calling heavy(), and a quarter each in second() calling heavy()
 * and light(). With {@code -Dcollects=true} it also collects garbage between turns. With
 * any argument it ends once it is warm.
 */
public final class Shares {
    static final boolean COLLECTS = Boolean.getBoolean("collects");
    static volatile long result = 1;

    static long mix(long x) {
        return x * x % 1009 + x + 1;
    }

    static void heavy(int steps) {
        long x = result;
        for (int i = 0; i < steps; i++) x = mix(x);
        result = x;
    }

    static void light(int steps) {
        long x = result;
        for (int i = 0; i < steps; i++) x = mix(x);
        result = x;
    }

    static void first(int steps) {
        heavy(2 * steps);
    }

    static void second(int steps) {
        heavy(steps);
        light(steps);
    }

    static void turn(int steps) {
        first(steps);
        second(steps);
    }

    public static void main(String[] arguments) {
        for (int round = 0; round < 2000; round++) turn(20);
        if (arguments.length > 0) return;
        // Turns are short and vary in length, so no sampling period can lock on.
        Random random = new Random();
        System.out.print("\nready\n"); // in one piece, as the JIT may be writing its log
        for (int round = 0; ; round++) {
            turn(5000 + random.nextInt(10_000));
            if (COLLECTS && round % 100 == 0) System.gc();
        }
    }
}
