import java.util.Arrays;
import javax.tools.JavaCompiler;
import javax.tools.ToolProvider;

/**
 * Runs javac again and again on the main thread.
 *
 * <p>Usage: {@code CompileAgain ROUNDS JAVAC_ARGUMENT...}. It prints "compiled" after each round,
 * and "ready" after ROUNDS of them.
 */
public final class CompileAgain {
    public static void main(String[] arguments) {
        int warmingRounds = Integer.parseInt(arguments[0]);
        String[] rest = Arrays.copyOfRange(arguments, 1, arguments.length);
        for (int round = 0; ; round++) {
            if (round == warmingRounds) System.out.println("ready");
            JavaCompiler javac = ToolProvider.getSystemJavaCompiler();
            if (javac.run(null, null, null, rest) != 0) System.exit(1);
            System.out.println("compiled");
        }
    }
}
