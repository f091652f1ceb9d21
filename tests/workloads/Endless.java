/** Spins in main for good. OpenJ9 never leaves its interpreter for a loop at bytecode 0. */
public final class Endless {
    static {
        System.out.println("ready");
    }

    public static void main(String[] args) {
        while (true) {}
    }
}
