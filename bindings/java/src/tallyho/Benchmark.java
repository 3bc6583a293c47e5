package tallyho;

import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/**
 * Measures and compares tasks on the calling thread. A run is a batch of calls, and every figure is
 * for one call. Set it up, run it once, read the result, and close it, all on one platform thread.
 * The loop over a batch is in Java, so a figure includes its few nanoseconds but no JNI call.
 */
public final class Benchmark implements AutoCloseable {
    // No value equals both, but the compiler cannot know that.
    private static volatile long oneNumber = 1;
    private static volatile long otherNumber = 2;
    private static Object kept;

    private final List<Task> tasks = new ArrayList<>();
    private Thread owner = Thread.currentThread(); // null once closed
    private String events = "instructions";
    private String cpus;
    private long runs;
    private long calls;
    private long polluteBytes;
    private boolean isCold;
    private Duration budget = Duration.ZERO;
    private Duration warmup = Duration.ofMillis(500);
    private long bench;
    private boolean isRunning;

    /** One with no tasks yet. */
    public Benchmark() {
        Native.enter();
    }

    /** Events besides times, faults and switches. The default is "instructions". */
    public Benchmark events(String list) {
        checkUnstarted();
        events = Objects.requireNonNull(list);
        return this;
    }

    /** Of each task. The default is until the time is known to 1%, or the budget is spent. */
    public Benchmark runs(long count) {
        runs = setting(count);
        return this;
    }

    /** For all the runs. The default is 3 s for each task. */
    public Benchmark budget(Duration time) {
        budget = Duration.ofNanos(setting(time.toNanos()));
        return this;
    }

    /** How long each task is called beforehand, for the JIT compiler. The default is 0.5 s. */
    public Benchmark warmup(Duration time) {
        warmup = Duration.ofNanos(setting(time.toNanos()));
        return this;
    }

    /** In a run. The default is enough for 1 ms, but 1 after a set-up or with cold caches. */
    public Benchmark calls(long count) {
        calls = setting(count);
        return this;
    }

    /** Pins the thread during the runs, to CPUs such as "2" or "0-3,8". */
    public Benchmark cpus(String list) {
        checkUnstarted();
        cpus = list;
        return this;
    }

    /** Flushes the caches before each run. */
    public Benchmark cold() {
        checkUnstarted();
        isCold = true;
        return this;
    }

    /** Reads this much other data before each run. */
    public Benchmark pollute(long bytes) {
        polluteBytes = setting(bytes);
        return this;
    }

    /** Tasks are numbered from 0, and the others are compared with the first. */
    public Benchmark add(String name, Runnable task) {
        return add(name, task, null);
    }

    /** The same, with a set-up that is called before each run and is not measured. */
    public Benchmark add(String name, Runnable task, Runnable setup) {
        checkUnstarted();
        tasks.add(new Task(Native.bytes(name), Objects.requireNonNull(task), setup));
        return this;
    }

    /** Does all the runs. What a task throws ends them, and passes on to the caller. */
    public Benchmark run() {
        checkUnstarted();
        bench = Native.check(Native.benchOpen(Native.bytes(events), runs, budget.toNanos(), calls,
                cpus == null ? null : Native.bytes(cpus), isCold, polluteBytes));
        byte[][] names = new byte[tasks.size()][];
        boolean[] haveSetups = new boolean[tasks.size()];
        for (int i = 0; i < names.length; i++) {
            names[i] = tasks.get(i).name;
            haveSetups[i] = tasks.get(i).setup != null;
        }
        isRunning = true;
        try {
            warmUp();
            Native.check(Native.benchRun(bench, names, tasks.toArray(), haveSetups));
        } finally {
            isRunning = false;
        }
        return this;
    }

    /** In turns, so that the loop is compiled knowing of them all. */
    private void warmUp() {
        long turnNs = 1_000_000;
        for (long leftNs = warmup.toNanos(); leftNs > 0; leftNs -= turnNs) {
            for (Task task : tasks) {
                if (task.warmedNs < warmup.toNanos()) {
                    task.warmUp(turnNs);
                }
            }
        }
    }

    /** One event's figure for one call of task number {@code task}. */
    public Figure get(int task, String event) {
        double[] numbers = new double[7];
        byte[] texts = Native.benchGet(finished(), Objects.checkIndex(task, tasks.size()),
                Native.bytes(event), numbers);
        return new Figure(Native.text(texts).split("\0", -1), numbers);
    }

    /** The whole result. */
    public String report(Format format) {
        return Native.text(Native.benchWrite(finished(), format.ordinal()));
    }

    /** Saves a result file for {@code tallyho report} and {@code tallyho diff}. */
    public void save(Path path) {
        Native.check(Native.benchSave(finished(), Native.bytes(path)));
    }

    /** Repeats do nothing. */
    @Override
    public void close() {
        if (owner != null) {
            checkIdle();
            owner = null;
            Native.benchClose(bench);
        }
    }

    /** Has the JIT compiler work out a value that nothing else uses. */
    public static void keep(long value) {
        if (value == oneNumber & value == otherNumber) {
            kept = null;
        }
    }

    /** The same for a floating-point value. */
    public static void keep(double value) {
        keep(Double.doubleToRawLongBits(value));
    }

    /** The same for an object, which must then really be made. */
    public static void keep(Object value) {
        kept = value;
    }

    private void checkIdle() {
        if (owner != Thread.currentThread()) {
            throw Native.misuse("the benchmark", owner);
        }
        if (isRunning) {
            throw new IllegalStateException("a task cannot use the benchmark that runs it");
        }
    }

    private void checkUnstarted() {
        checkIdle();
        if (bench != 0) {
            throw new IllegalStateException("the benchmark has been run; make another");
        }
    }

    private long setting(long amount) {
        checkUnstarted();
        if (amount < 0) {
            throw new IllegalArgumentException("a benchmark's setting cannot be negative");
        }
        return amount;
    }

    private long finished() {
        checkIdle();
        if (bench == 0) {
            throw new IllegalStateException("the benchmark has no result; call run() first");
        }
        return bench;
    }

    /** The library calls setUp and repeat. */
    private static final class Task {
        final byte[] name;
        final Runnable setup;
        long warmedNs;
        private volatile Runnable work; // so that no call's work is hoisted out of the loop

        Task(byte[] name, Runnable work, Runnable setup) {
            this.name = name;
            this.work = work;
            this.setup = setup;
        }

        void setUp() {
            if (setup != null) {
                setup.run();
            }
        }

        void repeat(long count) {
            for (long i = 0; i < count; i++) {
                work.run();
            }
        }

        void warmUp(long turnNs) {
            long start = System.nanoTime();
            for (long count = 1; System.nanoTime() - start < turnNs; count *= 2) {
                setUp();
                repeat(setup == null ? count : 1);
            }
            warmedNs += System.nanoTime() - start;
        }
    }

    /** An event's figure for one call, over the runs. */
    public static final class Figure {
        /** As in {@link Counters.Event}. */
        public final String source, unit;
        /** "slower", "faster", "more", "fewer", "no difference shown", "too few runs" or "". */
        public final String verdict;
        /** In that unit. */
        public final double median, min, max;
        /** To the first task's figure, with its confidence interval. */
        public final double ratio, ratioLow, ratioHigh;
        /** How many runs counted the event. */
        public final long runs;

        private Figure(String[] texts, double[] numbers) {
            source = texts[0];
            unit = texts[1];
            verdict = texts[2];
            median = numbers[0];
            min = numbers[1];
            max = numbers[2];
            ratio = numbers[3];
            ratioLow = numbers[4];
            ratioHigh = numbers[5];
            runs = (long) numbers[6];
        }
    }
}
