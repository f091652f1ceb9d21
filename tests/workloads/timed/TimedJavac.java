import com.sun.tools.javac.code.Type;
import com.sun.tools.javac.code.Types;
import com.sun.tools.javac.file.JavacFileManager;
import com.sun.tools.javac.main.Main;
import com.sun.tools.javac.util.Context;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import javax.tools.JavaFileManager;

/**
 * As Recompile, but the compiling thread times its own interruptions. For a part of its time it
 * only watches the clock, in short spells wherever javac asks about types. So the stacks and the
 * caches are javac's. After the number of compilations it prints the nanoseconds that it watched,
 * and those of them that were taken from it. It uses javac's internals, so it is run from source.
 */
public final class TimedJavac {
    static final long SPELL = 60_000, BETWEEN_SPELLS = 120_000, SHORTEST_GAP = 2_000;
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static long nextSpell, watched, taken;

    static void watchIfDue() {
        if (System.nanoTime() >= nextSpell) {
            watch();
        }
    }

    static void watch() {
        long cpuBefore = THREADS.getCurrentThreadCpuTime();
        long start = System.nanoTime(), now = start, gaps = 0;
        while (now - start - gaps < SPELL) {
            long before = now;
            now = System.nanoTime();
            if (now - before >= SHORTEST_GAP) {
                gaps += now - before;
            }
        }
        // Time in which another thread had the CPU is that thread's cost.
        long waited = Math.max(0, now - start - (THREADS.getCurrentThreadCpuTime() - cpuBefore));
        watched += now - start - waited;
        taken += gaps - waited;
        nextSpell = now + BETWEEN_SPELLS;
    }

    static final class WatchfulTypes extends Types {
        static void register(Context context) {
            context.put(typesKey, (Context.Factory<Types>) WatchfulTypes::new);
        }

        WatchfulTypes(Context context) {
            super(context);
        }

        @Override
        public Type erasure(Type type) {
            watchIfDue();
            return super.erasure(type);
        }

        @Override
        public Type supertype(Type type) {
            watchIfDue();
            return super.supertype(type);
        }
    }

    static void compile(String[] arguments) throws IOException {
        Context context = new Context();
        JavacFileManager.preRegister(context);
        WatchfulTypes.register(context);
        if (!new Main("javac").compile(arguments, context).isOK()) {
            System.exit(1);
        }
        context.get(JavaFileManager.class).close();
    }

    static void serve(String[] arguments) throws IOException {
        while (System.in.read() >= 0) {
            int compilations = 0;
            watched = taken = 0;
            do {
                compile(arguments);
                compilations++;
            } while (System.in.available() == 0);
            System.in.read();
            System.out.println(compilations + " " + watched + " " + taken);
        }
    }

    public static void main(String[] arguments) {
        new Thread("recompile") {
            @Override
            public void run() {
                try {
                    serve(arguments);
                } catch (IOException failure) {
                    failure.printStackTrace();
                }
            }
        }.start();
    }
}
