import java.util.HashMap;
import java.util.Map;
import java.util.function.LongSupplier;

/** Warms three loops up, and prints the least milliseconds of each. */
public final class Loops {
    private static final int ROUNDS = 20;
    private static final int[] NUMBERS = new int[1000];
    static long kept;

    private Loops() {}

    private static long arithmetic() {
        long sum = 0;
        for (int i = 0; i < 5000; i++) {
            for (int j = 0; j < NUMBERS.length; j++) {
                NUMBERS[j] = NUMBERS[j] * 31 + i;
                sum += (NUMBERS[j] & 0xffff) % 7;
            }
        }
        return sum;
    }

    private static long fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    private static long objects() {
        Map<String, Integer> counts = new HashMap<>();
        for (int i = 0; i < 200000; i++) {
            counts.merge(Integer.toString(i % 5000), 1, Integer::sum);
        }
        return counts.size();
    }

    private static double leastMilliseconds(LongSupplier loop) {
        long least = Long.MAX_VALUE;
        for (int round = 0; round < ROUNDS; round++) {
            long start = System.nanoTime();
            kept += loop.getAsLong();
            least = Math.min(least, System.nanoTime() - start);
        }
        return least / 1e6;
    }

    public static void main(String[] arguments) {
        System.out.println(leastMilliseconds(Loops::arithmetic));
        System.out.println(leastMilliseconds(() -> fibonacci(32)));
        System.out.println(leastMilliseconds(Loops::objects));
    }
}
