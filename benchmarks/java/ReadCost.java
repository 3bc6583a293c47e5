import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import tallyho.Counters;

/** What a read from Java adds to one from C. The three take turns, so all see the same machine. */
public final class ReadCost {
    private static final int ROUNDS = 101;
    private static final int COUNT = 50_000;

    private ReadCost() {}

    private static native void nothing();

    private static native boolean readInC(String event, int count);

    private static void callNothing() {
        for (int i = 0; i < COUNT; i++) {
            nothing();
        }
    }

    private static void readInJava(Counters counters, long[] values) {
        for (int i = 0; i < COUNT; i++) {
            counters.read(values);
        }
    }

    private static double timeOne(Runnable work) {
        long start = System.nanoTime();
        work.run();
        return (System.nanoTime() - start) / (double) COUNT;
    }

    private static double median(double[] values) {
        Arrays.sort(values);
        return values[values.length / 2];
    }

    private static long allocatedBy(Runnable work) {
        ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
        long self = threads.getAllThreadIds()[0];
        for (long id : threads.getAllThreadIds()) {
            self = threads.getThreadInfo(id).getThreadName().equals("main") ? id : self;
        }
        long before = threads.getThreadAllocatedBytes(self);
        work.run();
        return threads.getThreadAllocatedBytes(self) - before;
    }

    private static void compare(String event, Counters counters) {
        long[] values = new long[1];
        Runnable inJava = () -> readInJava(counters, values);
        long coldBytes = allocatedBy(inJava);
        double[] empty = new double[ROUNDS];
        double[] inC = new double[ROUNDS];
        double[] added = new double[ROUNDS];
        for (int round = -20; round < ROUNDS; round++) {
            int at = Math.max(round, 0);
            empty[at] = timeOne(ReadCost::callNothing);
            inC[at] = timeOne(() -> {
                if (!readInC(event, COUNT)) {
                    throw new IllegalStateException("cannot read " + event + " from C");
                }
            });
            added[at] = timeOne(inJava) - inC[at];
        }
        System.out.printf(
                "  %s: %.1f ns from C; Java adds %.1f ns, %.2f times the peer's %.1f ns%n", event,
                median(inC), median(added), median(added) / median(empty), median(empty));
        System.out.printf("  allocated for each read: %.3f bytes at first, %.3f once compiled%n",
                coldBytes / (double) COUNT, allocatedBy(inJava) / (double) COUNT);
    }

    @SuppressWarnings("restricted")
    public static void main(String[] arguments) {
        System.load(arguments[0]);
        try (Counters counters = Counters.openAllowingUnavailable(arguments[1])) {
            if (counters.read()[0] == Counters.UNAVAILABLE) {
                System.out.println("  skipped " + arguments[1] + ": it is not counted here");
            } else {
                compare(arguments[1], counters);
            }
        }
    }
}
