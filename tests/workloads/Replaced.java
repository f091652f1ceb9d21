import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.function.LongUnaryOperator;

/**
 * Runs fresh copies of Inlined's First and Second, each unloaded before the next takes its address,
 * and then Kept, which has been compiled all along. Each runs on a thread of its own name.
 *
 * <p>Usage: {@code Replaced FILE CLASS...}. The first class runs before "ready", and the others
 * once FILE exists. The last one stays loaded.
 */
public final class Replaced {
    static volatile long sink = 1;
    static LongUnaryOperator loaded;

    public static final class Kept implements LongUnaryOperator {
        public long applyAsLong(long x) {
            for (int i = 0; i < 200; i++) {
                x = x * x + 3;
            }
            return x;
        }
    }

    static void run(String name, LongUnaryOperator work) throws Exception {
        Thread thread = new Thread(() -> {
            for (int i = 0; i < 1_000_000; i++) {
                sink = work.applyAsLong(sink);
            }
        }, name);
        thread.start();
        thread.join();
    }

    static void replace(String name) throws Exception {
        loaded = null;
        System.gc();
        System.gc();
        loaded = new Inlined.Copier().copy("Inlined$" + name);
        run(name, loaded);
    }

    public static void main(String[] args) throws Exception {
        run("Kept", new Kept());
        replace(args[1]);
        System.out.println("ready");
        while (!Files.exists(Paths.get(args[0]))) {
            Thread.sleep(10);
        }
        for (int at = 2; at < args.length; at++) {
            run("Kept", new Kept());
            replace(args[at]);
        }
        System.out.println("done");
        Thread.sleep(60_000);
    }
}
