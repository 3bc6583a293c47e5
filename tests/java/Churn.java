import java.util.concurrent.CyclicBarrier;

/**
 * Keeps HotSpot patching code that several threads are running: calls meet new classes, compiled
 * code meets null and zero, stacks overflow, and collections stop everyone. The arguments are the
 * rounds and the calls in each phase. The last line is how many float additions it has done.
 */
public class Churn {
    static final int THREADS = 3, PHASES = 4;

    static class Shape {
        int sides = 1;

        int sides() {
            return sides;
        }
    }

    /** Each class is loaded only when its phase comes, which undoes what the compilers assumed. */
    static Shape shape(int phase) {
        switch (phase % PHASES) {
        case 0:
            return new Shape();
        case 1:
            return new Shape() {
                int sides() {
                    return 2;
                }
            };
        case 2:
            return new Shape() {
                int sides() {
                    return 3;
                }
            };
        default:
            return null;
        }
    }

    static int ask(Shape shape, int divisor) {
        try {
            return shape.sides() * 100 / divisor;
        } catch (NullPointerException | ArithmeticException e) {
            return -1;
        }
    }

    static int dive(int depth) {
        return dive(depth + 1) + 1;
    }

    static long work(int phase, int calls) {
        Shape usual = shape(0), rare = shape(phase);
        long total = 0;
        float sum = 0;
        for (int i = 0; i < calls; i++) {
            total += ask(i % 1000 == 999 ? rare : usual, (i + 1) % 5000);
            sum += 1;
        }
        try {
            dive(0);
        } catch (StackOverflowError e) {
            total++;
        }
        return total + (long) sum;
    }

    public static void main(String[] arguments) throws Exception {
        int phases = PHASES * Integer.parseInt(arguments[0]), calls = Integer.parseInt(arguments[1]);
        CyclicBarrier together = new CyclicBarrier(THREADS);
        long[] totals = new long[THREADS];
        Thread[] threads = new Thread[THREADS];
        for (int i = 0; i < THREADS; i++) {
            int self = i;
            threads[i] = new Thread(null, null, "churn", 256 << 10) {
                public void run() {
                    for (int phase = 0; phase < phases; phase++) {
                        try {
                            if (together.await() == 0)
                                System.gc();
                        } catch (Exception e) {
                            throw new IllegalStateException(e);
                        }
                        totals[self] += work(phase, calls);
                    }
                }
            };
            threads[i].start();
        }
        for (int i = 0; i < THREADS; i++) {
            threads[i].join();
            System.out.println(totals[i]);
        }
        System.out.println((long) THREADS * phases * calls);
    }
}
