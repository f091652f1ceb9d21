/** Each method that main calls spends its time in one kind of the JVM's stubs, for a minute. */
public class Stubs {
    interface Sized {
        int size();
    }

    abstract static class Shape implements Sized {
        abstract int corners();
    }

    static class Line extends Shape {
        int corners() { return 2; }
        public int size() { return 1; }
    }

    static class Triangle extends Shape {
        int corners() { return 3; }
        public int size() { return 2; }
    }

    static class Square extends Shape {
        int corners() { return 4; }
        public int size() { return 3; }
    }

    // The JVM caches two classes at a call, so a third makes it dispatch by a stub.
    static final Shape[] SHAPES = new Shape[3000];
    static final Sized[] SIZED = new Sized[SHAPES.length];
    static final byte[] FROM = new byte[1 << 18], TO = new byte[FROM.length];
    static final RuntimeException FAILURE = new RuntimeException();
    static int result;

    static void virtuals() {
        for (Shape shape : SHAPES) result += shape.corners();
    }

    static void interfaces() {
        for (Sized sized : SIZED) result += sized.size();
    }

    static void copies(int length) {
        System.arraycopy(FROM, 0, TO, 0, length);
    }

    static int interpreted(int a, int b) {
        return a + b;
    }

    static void adapts() {
        for (int i = 0; i < 1000; i++) result = interpreted(result, i);
    }

    static void thrower() {
        throw FAILURE;
    }

    static void passes() {
        thrower();
        result++;
    }

    static void catches() {
        try {
            passes();
        } catch (RuntimeException expected) {
            result++;
        }
    }

    static void turn() {
        virtuals();
        interfaces();
        copies(FROM.length - (result & 1));
        adapts();
        for (int i = 0; i < 100; i++) catches();
    }

    public static void main(String[] arguments) {
        java.util.Random random = new java.util.Random(1);
        for (int i = 0; i < SHAPES.length; i++) {
            int kind = random.nextInt(3);
            SIZED[i] = SHAPES[i] = kind == 0 ? new Line() : kind == 1 ? new Triangle() : new Square();
        }
        long end = System.nanoTime() + 60_000_000_000L;
        for (int turns = 0; System.nanoTime() < end; turns++) {
            turn();
            if (turns == 6000) System.out.println("ready");
        }
    }
}
