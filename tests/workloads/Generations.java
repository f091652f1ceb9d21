import java.io.DataInputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.function.LongUnaryOperator;

/**
 * Loads class after class of one shape, each under a new name and on a thread of that name. Each is
 * compiled, deoptimised, compiled again and unloaded, so that the next takes over its addresses.
 */
public class Generations {
    static final String TEMPLATE = "Gen00000";
    static volatile long result;

    static class Loader extends ClassLoader {
        Class<?> define(String name, String template) {
            byte[] bytes = template.replace(TEMPLATE, name).getBytes(StandardCharsets.ISO_8859_1);
            return defineClass(name, bytes, 0, bytes.length);
        }
    }

    static String readTemplate() throws IOException {
        try (DataInputStream in =
                new DataInputStream(Generations.class.getResourceAsStream(TEMPLATE + ".class"))) {
            byte[] bytes = new byte[in.available()];
            in.readFully(bytes);
            return new String(bytes, StandardCharsets.ISO_8859_1);
        }
    }

    static void exercise(LongUnaryOperator work, long nanoseconds) {
        // The second mode takes a branch that the compiler has left out.
        for (long mode = 0; mode < 2; mode++) {
            long until = System.nanoTime() + nanoseconds / 2;
            while (System.nanoTime() < until) result += work.applyAsLong(mode);
        }
    }

    static void live(String name, String template, long nanoseconds) throws Exception {
        java.lang.reflect.Constructor<?> make =
                new Loader().define(name, template).getDeclaredConstructor();
        make.setAccessible(true);
        LongUnaryOperator work = (LongUnaryOperator) make.newInstance();
        Thread thread = new Thread(() -> {
            // JDK 8 tells the kernel a thread's name only when the thread renames itself.
            Thread.currentThread().setName(name);
            exercise(work, nanoseconds);
        }, name);
        thread.start();
        thread.join();
    }

    /** For each byte of input, replaces the class and answers with a byte. */
    static void liveOnDemand(String template) throws Exception {
        for (int number = 1; System.in.read() >= 0; number++) {
            System.gc();
            System.gc();
            live(String.format("Gen%05d", number), template, 40_000_000L);
            System.out.println();
        }
    }

    public static void main(String[] arguments) throws Exception {
        String template = readTemplate();
        if (arguments.length > 0) {
            liveOnDemand(template);
            return;
        }
        long end = System.nanoTime() + 60_000_000_000L;
        System.out.println("ready");
        for (int number = 1; System.nanoTime() < end; number++) {
            // Some end before their samples are read, and some after.
            long milliseconds = number % 4 == 0 ? 250 : 40;
            live(String.format("Gen%05d", number), template, milliseconds * 1_000_000L);
            System.gc();
            System.gc();
        }
    }
}

class Gen00000 implements LongUnaryOperator {
    long state = 1;

    long step(long x, long mode) {
        return mode == 0 ? x * x % 1009 + x : x * x % 1013 - x;
    }

    public long applyAsLong(long mode) {
        for (int i = 0; i < 100; i++) state = step(state + i, mode);
        return state;
    }
}
