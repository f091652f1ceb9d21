import java.util.Random;

/**
 * Spends 75% of its CPU time in heavy() and 25% in light(), and prints "ready" once it is warm.
 *
 * <p>Usage: {@code BurnCPU [SECONDS [idle]]}. It ends by itself after SECONDS (60). With
 * {@code -Dreversed=true} the two shares change places.
 *
 * <p>The two loop bodies are the same, and are written out because HotSpot does not inline a
 * method of more than 325 bytes.
 */
public final class BurnCPU {
    static volatile long sink = 1;

    static long heavy(long x, int steps) {
        for (int i = 0; i < steps; i++) {
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
        }
        return x;
    }

    static long light(long x, int steps) {
        for (int i = 0; i < steps; i++) {
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
            x ^= x << 13; x ^= x >>> 7; x ^= x << 17;
        }
        return x;
    }

    public static void main(String[] args) throws InterruptedException {
        long lifetime = (long) ((args.length > 0 ? Double.parseDouble(args[0]) : 60) * 1e9);
        long start = System.nanoTime();
        if (args.length > 1 && args[1].equals("idle")) {
            System.out.println("ready");
            Thread.sleep(lifetime / 1_000_000);
            return;
        }

        // Many short calls bring both methods to the top tier.
        for (int i = 0; i < 50_000; i++) {
            sink = light(heavy(sink, 120), 40);
        }

        // Rounds last about 12 ms and vary in length, so no sampling period can lock on.
        Random random = new Random();
        int heavyQuarters = Boolean.getBoolean("reversed") ? 1 : 3;
        // A short life has its share of rounds even on a busy machine.
        long fewestRounds = Math.min(lifetime / 20_000_000, 150);
        for (int round = 0; round < fewestRounds || System.nanoTime() - start < lifetime; round++) {
            if (round == 20) {
                System.out.println("ready");
            }
            int quarter = 50_000 + random.nextInt(100_000);
            sink = light(heavy(sink, heavyQuarters * quarter), (4 - heavyQuarters) * quarter);
        }
    }
}
