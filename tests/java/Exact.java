import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import tallyho.Benchmark;
import tallyho.Counters;
import tallyho.Region;
import tallyho.TallyhoException;

/** Does work of a known amount, as its argument says. It checks the jar's counts itself. */
public final class Exact {
    private static final int TURNS = 1_000_000; // of five instructions each
    private static final int STEPS = 100_000; // of two flops each
    private static final int LINES = 1 << 14;
    private static final long[] MEMORY = new long[LINES * 8];
    private static final long[] POOLS_MEMORY = new long[LINES * 8];
    private static int runs;
    private static ExecutorService pool;
    private static volatile double sink;
    private static volatile Object litter;
    private static volatile boolean isDone;

    static {
        System.loadLibrary("exact");
    }

    private Exact() {}

    private static native void spin(long turns);

    /** On a new native thread, which stays. */
    private static native void spinElsewhere(long turns);

    private static native void escape();

    private static void check(boolean holds, Object evidence) {
        if (!holds) {
            throw new AssertionError(evidence);
        }
    }

    /** Java's rules of rounding leave a compiler no way to save one of these operations. */
    private static double step(double value) {
        return value * 0.999 + 0.5;
    }

    private static void calculate() {
        double value = sink;
        for (int i = 0; i < STEPS; i++) {
            value = step(value);
        }
        sink = value;
    }

    private static void sweep(long[] memory) {
        long sum = 0;
        for (int i = 0; i < memory.length; i += 8) {
            sum += memory[i];
        }
        sink = sum;
    }

    private static void onPool(Runnable task) throws Exception {
        if (pool == null) {
            pool = Executors.newSingleThreadExecutor(work -> {
                Thread thread = new Thread(work);
                thread.setDaemon(true);
                return thread;
            });
        }
        pool.submit(task).get();
    }

    /** Main, a short thread and an old daemon each spin as many times as the run's number. */
    private static void threads() throws Exception {
        Runnable share = () -> spin((long) runs * TURNS);
        Thread brief = new Thread(share);
        brief.start();
        brief.join();
        onPool(share);
        try (Region region = Region.begin("main's share")) {
            region.work(0, 0);
            share.run();
        }
    }

    private static void sweeps() throws Exception {
        sweep(MEMORY);
        onPool(() -> sweep(POOLS_MEMORY));
    }

    /** Whether this is the second JVM to have asked. */
    private static boolean isSecond() throws Exception {
        Path first = Path.of("first");
        String self = Files.readSymbolicLink(Path.of("/proc/self")).toString();
        if (!Files.exists(first)) {
            Files.writeString(first, self);
        }
        return !Files.readString(first).equals(self);
    }

    private static void misbehave(String how) throws Exception {
        if (!isSecond() || runs < 3) {
            return;
        }
        switch (how) {
            case "escape": escape(); break;
            case "throw": throw new IllegalStateException("only the second time");
            default:
                Files.writeString(Path.of("log"), "hanging");
                Thread.sleep(600_000);
        }
    }

    private static int deeper(int depth) {
        return deeper(depth + 1) + 1;
    }

    private static int lengthOf(int[] array) {
        try {
            return array.length;
        } catch (NullPointerException expected) {
            return -1;
        }
    }

    /** Each of these takes a signal or changes the code that the thread is in. */
    private static void upset(int turn) {
        int[] some = new int[3];
        int sum = 0;
        for (int i = 0; i <= 20_000; i++) {
            sum += lengthOf(i == 20_000 ? null : some);
        }
        check(sum == 59_999, sum);
        try {
            if (turn % 4 == 3) {
                check(false, deeper(0));
            }
        } catch (StackOverflowError expected) {
            litter = expected;
        }
    }

    private static void collect() {
        try {
            while (!isDone) {
                System.gc();
                Thread.sleep(20);
            }
        } catch (InterruptedException stray) {
            throw new IllegalStateException(stray);
        }
    }

    /** The JVM does some flops on the thread too, when it decides what to compile. */
    private static void counters() throws Exception {
        Thread collector = new Thread(Exact::collect);
        collector.setDaemon(true);
        collector.start();
        try (Counters set = Counters.open("instructions,flops")) {
            check(set.describe(0).source.equals("translated"), set.describe(0).source);
            long[] values = new long[2];
            long instructions = Long.MAX_VALUE;
            long flops = Long.MAX_VALUE;
            for (int turn = 0; turn < 12; turn++) {
                upset(turn);
                set.difference(values);
                calculate();
                set.difference(values);
                check(values[1] >= 2 * STEPS && values[1] < 2.5 * STEPS, values[1]);
                flops = Math.min(flops, values[1]);
                spin(TURNS);
                set.difference(values);
                instructions = Math.min(instructions, values[0]);
            }
            check(instructions >= 5 * TURNS && instructions < 5 * TURNS + 20_000, instructions);
            check(flops == 2 * STEPS || !System.getProperty("java.vm.info").contains("interpreted"),
                    flops);
        }
        isDone = true;
        collector.join();
    }

    /** The array is larger than the model's first level, and smaller than its second. */
    private static void models() {
        try (Counters set = Counters.open("l1d-read-misses,l2-misses")) {
            long[] values = new long[2];
            long[] least = {Long.MAX_VALUE, Long.MAX_VALUE};
            for (int turn = 0; turn < 8; turn++) {
                set.difference(values);
                sweep(MEMORY);
                set.difference(values);
                check(turn > 0 || values[1] >= LINES, values[1]);
                least[0] = Math.min(least[0], values[0]);
                least[1] = Math.min(least[1], values[1]);
            }
            check(least[0] >= LINES && least[0] < 1.3 * LINES, least[0]);
            check(least[1] < 0.1 * LINES, least[1]);
        }
    }

    private static void benchmark() {
        try (Benchmark bench = new Benchmark().runs(3).calls(2).warmup(Duration.ofMillis(20))) {
            bench.add("once", () -> spin(TURNS)).add("thrice", () -> spin(3 * TURNS)).run();
            for (int task = 0; task < 2; task++) {
                Benchmark.Figure figure = bench.get(task, "instructions");
                check(figure.source.equals("translated"), figure.source);
                check(Math.abs(figure.median - (1 + 2 * task) * 5 * TURNS) < 20_000, figure.median);
            }
        }
    }

    private static void loss() {
        try (Counters set = Counters.open("instructions")) {
            escape();
            set.read();
            check(false, "a count that lacks some code");
        } catch (TallyhoException refusal) {
            check(refusal.getMessage().contains("gs register"), refusal);
        }
    }

    public static void main(String[] arguments) throws Exception {
        runs++;
        for (String act : arguments) {
            switch (act) {
                case "calculate": calculate(); break;
                case "spin": spin((long) runs * TURNS); break;
                case "threads": threads(); break;
                case "elsewhere": spinElsewhere(TURNS); break;
                case "sweeps": sweeps(); break;
                case "collect": System.gc(); break;
                case "exit": System.exit(0); break;
                case "counters": counters(); break;
                case "models": models(); break;
                case "benchmark": benchmark(); break;
                case "loss": loss(); break;
                default: misbehave(act);
            }
        }
    }
}
