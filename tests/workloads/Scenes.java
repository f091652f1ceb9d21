import java.io.FileInputStream;
import java.io.IOException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/** Stacks of unusual kinds. The first argument picks one; most run for a minute. */
public class Scenes {
    static final long END = System.nanoTime() + 60_000_000_000L;
    static final boolean LITTERS = Boolean.getBoolean("litter");
    static volatile long result;
    static volatile Object kept;

    static boolean running() {
        return System.nanoTime() < END;
    }

    static void spin() {
        long x = result;
        for (int i = 0; i < 20_000; i++) x += x * x % 1009 + 1; // line: spin
        result = x;
    }

    static void twoLines() {
        spin(); // line: first
        spin(); // line: second
    }

    static native void down();

    static void up() {
        downAgain();
    }

    static native void downAgain();

    static void recurse(int depth) {
        if (depth > 0) recurse(depth - 1);
        else for (int i = 0; i < 100; i++) spin();
        result++;
    }

    static void inKernel(FileInputStream zeros, byte[] bytes) throws IOException {
        result += zeros.read(bytes);
    }

    static void inVm() {
        kept = new Throwable();
    }

    static void collected() {
        Object[] nodes = new Object[200_000];
        for (int i = 0; i < nodes.length; i++) nodes[i] = new int[2];
        kept = nodes;
        System.gc();
    }

    static void resumed(int depth) {
        if (depth > 0) resumed(depth - 1);
        else
            while (running()) {
                Thread.yield();
                for (int i = 0; i < 10; i++) spin();
            }
        result++;
    }

    static void neverYields() {
        while (running()) spin();
    }

    static void startVirtual(Runnable task) throws Exception {
        Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
    }

    static void startNamed(String name, Runnable task) {
        Thread thread = new Thread(null, task, name, 256 * 1024);
        thread.setDaemon(true);
        thread.start();
    }

    // ZGC mends a pointer to a moved object only when the program follows it.
    static void useOwnName() {
        result += Thread.currentThread().getName().charAt(0);
    }

    static void busy() {
        useOwnName();
        while (running()) {
            spin();
            if (LITTERS) kept = new byte[100_000];
        }
    }

    static void renamed() {
        for (int turn = 0; running(); turn++) {
            boolean even = turn % 2 == 0;
            Thread.currentThread().setName("renamed-for-each-request-" + (even ? "even" : "odd"));
            long until = System.nanoTime() + 30_000_000L;
            while (System.nanoTime() < until) {
                if (even) evenRequest();
                else oddRequest();
            }
        }
    }

    static void evenRequest() { spin(); }
    static void oddRequest() { spin(); }

    static void names(int idleThreads) throws InterruptedException {
        CountDownLatch go = new CountDownLatch(1);
        String[] names = {
            "payment-service-worker-pool-1",
            "payment-service-worker-pool-2",
            "d\u00e9p\u00f4t-de-donn\u00e9es-principal",
            "\u6ce8\u6587-\ud83d\ude80-processing-thread",
        };
        for (String name : names)
            startNamed(name, () -> {
                while (go.getCount() > 0) LockSupport.parkNanos(10_000_000L);
                busy();
            });
        for (int i = 0; i < idleThreads; i++)
            startNamed("payment-service-idle-" + i, () -> {
                while (true) LockSupport.park();
            });
        System.gc();
        useOwnName();
        go.countDown();
    }

    static void turn(String scene, FileInputStream zeros, byte[] bytes) throws Exception {
        switch (scene) {
            case "lines": twoLines(); break;
            case "jni": down(); break;
            case "deep": recurse(9999); break;
            case "kernel": inKernel(zeros, bytes); break;
            case "vm": inVm(); break;
            case "gc": collected(); break;
            case "brief":
            case "names": spin(); break;
            default: Thread.sleep(50);
        }
    }

    public static void main(String[] arguments) throws Exception {
        String scene = arguments[0];
        if (scene.equals("jni")) System.load(arguments[1]);
        if (scene.equals("names")) names(Integer.parseInt(arguments[1]));
        if (scene.equals("renamed")) startNamed("not-yet-renamed", Scenes::renamed);
        if (scene.equals("resumed")) startVirtual(() -> resumed(30));
        if (scene.equals("virtual")) startVirtual(Scenes::neverYields);

        FileInputStream zeros = new FileInputStream("/dev/zero");
        byte[] bytes = new byte[8192];
        if (scene.equals("brief")) {
            // It has the same work to do however little of a CPU it gets.
            for (int count = 0; count < 3000; count++) turn(scene, zeros, bytes);
            return;
        }
        long warm = System.nanoTime() + 400_000_000L;
        while (System.nanoTime() < warm) turn(scene, zeros, bytes);
        System.out.println("ready");
        while (running()) turn(scene, zeros, bytes);
    }
}
