/**
 * The program of tests/runtime/openj9/recording.txt, which must be recorded again when a line moves.
 * A method's name says how the recorder has the JVM run it. Each is called from one place, below it.
 *
 * <p>Each thread plays the scene that it is named after. Most make short calls, so that samples fall
 * on the way into and out of them. One that "stays" never leaves its innermost method.
 */
public final class Recorded extends Thread {
    static volatile long result;
    static volatile Object garbage;
    static volatile boolean isWarm;

    static long compiledLeaf(long x) {
        return (x * x + 1009) * (x >> 7) + x;
    }

    static long inlinedInner(long x) {
        return compiledLeaf(x) + 1;
    }

    static long inlinedOuter(long x) {
        return inlinedInner(x) ^ 5;
    }

    static void compiledLoop(long calls) {
        for (long x = 1; calls > 0; calls -= 1 + (x & 1)) x = inlinedOuter(x);
    }

    static long interpretedLeaf(long turns) {
        while (turns > 1) turns--;
        return turns;
    }

    synchronized long interpretedLocked(int unused, long turns) {
        return interpretedLeaf(turns) + 1;
    }

    void interpretedLoop(long calls, long turns) {
        while (calls-- > 0) interpretedLocked(7, turns);
    }

    static long compiledLast(long turns) {
        while (turns > 1) turns -= 1 + (result & 1);
        return turns;
    }

    static long interpretedBetween(Object unused, long turns) {
        return compiledLast(turns) + 1;
    }

    static long inlinedBetween(long turns) {
        return interpretedBetween(null, turns) + 1;
    }

    static long compiledFirst(long turns) {
        return inlinedBetween(turns) + 1;
    }

    static void interpretedMixer(long calls, long turns) {
        while (calls-- > 0) compiledFirst(turns);
    }

    static native void nativeSpin(long turns);

    static void interpretedCallback(long turns) {
        nativeSpin(turns);
    }

    static native void nativeCallBack(long turns);

    static void compiledCallOut(long calls, long turns) {
        while (calls-- > 0) nativeCallBack(turns);
    }

    static native void compiledWrapper(long turns);

    static void interpretedCallOut(long calls, long turns) {
        while (calls-- > 0) compiledWrapper(turns);
    }

    static void compiledAllocate() {
        for (int left = 3; left > 0 || isWarm; left--) garbage = new long[500];
    }

    final char scene = getName().charAt(0);
    long calls = 3, turns = 3;

    Recorded(String name) {
        super(name);
    }

    @Override
    public void run() {
        if (scene == 'c') compiledLoop(calls);
        if (scene == 'i') interpretedLoop(calls, turns);
        if (scene == 'm') interpretedMixer(calls, turns);
        if (scene == 'n') compiledCallOut(calls, turns);
        if (scene == 'w') interpretedCallOut(calls, turns);
        if (scene != 'a') return;
        compiledAllocate(); // the first bytecode of its line
    }

    public static void main(String[] arguments) {
        System.loadLibrary("recorded");
        Recorded[] threads = new Recorded[arguments.length];
        for (int index = 0; index < threads.length; index++) {
            Recorded thread = threads[index] = new Recorded(arguments[index]);
            for (int round = 0; round < 3000; round++) thread.run();
            thread.calls = Long.MAX_VALUE;
            thread.turns = arguments[index].endsWith("stays") ? Long.MAX_VALUE : 1;
        }
        isWarm = true;
        for (Recorded thread : threads) thread.start();
        System.out.println("ready");
    }
}
