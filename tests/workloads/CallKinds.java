import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.util.function.LongUnaryOperator;

/** Makes short calls of one kind after another, so that samples fall on the way in and out. */
public final class CallKinds {
    static final LongUnaryOperator[] LAMBDAS = {x -> leaf(x), x -> leaf(x + 1), CallKinds::leaf};
    static volatile long result;
    static volatile Object kept;

    static long leaf(long x) {
        return x * 31 + 1;
    }

    static synchronized long locked(long x) {
        return leaf(x);
    }

    static void fail() {
        throw new IllegalStateException();
    }

    static void catching() {
        for (int i = 0; i < 50; i++) {
            try {
                fail();
            } catch (IllegalStateException expected) {
                kept = expected;
            }
        }
    }

    static void locking() {
        for (int i = 0; i < 1000; i++) result = locked(result);
    }

    static void dispatching() {
        for (int i = 0; i < 1000; i++) result = LAMBDAS[i % 3].applyAsLong(result);
    }

    static void reflecting(Method method) throws Exception {
        for (int i = 0; i < 200; i++) result = (Long) method.invoke(null, result);
    }

    static void handling(MethodHandle handle) throws Throwable {
        for (int i = 0; i < 500; i++) result = (long) handle.invokeExact(result);
    }

    static void allocating() {
        for (int i = 0; i < 100; i++) kept = new long[8][i].clone();
    }

    // The JIT records no position for a call of StrictMath. The nearest is that of the call before.
    static void callingNatives() {
        result = locked(result);
        for (int i = 0; i < 200; i++) result += Double.doubleToLongBits(StrictMath.cbrt(i));
    }

    public static void main(String[] arguments) throws Throwable {
        Method method = CallKinds.class.getDeclaredMethod("leaf", long.class);
        MethodType type = MethodType.methodType(long.class, long.class);
        MethodHandle leaf = MethodHandles.lookup().findStatic(CallKinds.class, "leaf", type);
        MethodHandle twice = MethodHandles.filterReturnValue(leaf, leaf);
        for (long round = 0; ; round++) {
            if (round == 10) System.out.println("ready");
            catching();
            locking();
            dispatching();
            reflecting(method);
            handling(twice);
            allocating();
            callingNatives();
        }
    }
}
