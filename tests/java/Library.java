import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.FutureTask;
import tallyho.Benchmark;
import tallyho.Counters;
import tallyho.Format;
import tallyho.Region;
import tallyho.TallyhoException;

/** Uses the part of the jar that its argument names, and throws if that misbehaves. */
public final class Library {
    private static final String NAME = "größe 😀";
    private static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    private static long calls;

    private Library() {}

    private static void check(boolean holds, Object evidence) {
        if (!holds) {
            throw new AssertionError(evidence);
        }
    }

    private static void refused(Class<?> kind, String reason, Runnable use) {
        try {
            use.run();
        } catch (RuntimeException refusal) {
            check(kind.isInstance(refusal) && refusal.getMessage().contains(reason), refusal);
            return;
        }
        throw new AssertionError("not refused: " + reason);
    }

    private static void refusedElsewhere(Runnable use) throws Exception {
        FutureTask<Void> task = new FutureTask<>(
                () -> refused(IllegalStateException.class, "thread that opened", use), null);
        new Thread(task).start();
        task.get();
    }

    private static void burn(long ns) {
        for (long end = CLOCK.getCurrentThreadCpuTime() + ns;
                CLOCK.getCurrentThreadCpuTime() < end;) {
            Thread.onSpinWait();
        }
    }

    private static void counters() throws Exception {
        Counters set = Counters.open("wall-time,task-clock");
        long start = CLOCK.getCurrentThreadCpuTime();
        set.reset();
        burn(30_000_000);
        set.stop();
        long most = CLOCK.getCurrentThreadCpuTime() - start;
        long[] values = set.read();
        check(values[1] >= 30_000_000 && values[1] <= most, values[1]);
        check(set.difference()[1] == values[1] && set.difference()[1] == 0, "difference");
        check(Math.abs(set.metric("cpus-used", values) - (double) values[1] / values[0]) < 1e-6,
                "metric");
        set.start();
        check(set.read()[1] > values[1], "start");
        Counters.Event event = set.describe(1);
        check((event.name + event.source + event.unit).equals("cpu-timekernelns"), event.name);

        refused(TallyhoException.class, NAME, () -> Counters.open(NAME));
        refused(TallyhoException.class, "ipc", () -> set.metric("ipc", values));
        refused(IllegalArgumentException.class, "room for 2", () -> set.read(new long[1]));
        refused(IndexOutOfBoundsException.class, "2", () -> set.describe(2));
        refusedElsewhere(set::read);
        refusedElsewhere(set::close);
        set.close();
        set.close();
        refused(IllegalStateException.class, "closed", set::read);
        refused(IllegalStateException.class, "closed", set::stop);

        refused(TallyhoException.class, "translation is turned off",
                () -> Counters.open("load-bytes"));
        try (Counters lenient = Counters.openAllowingUnavailable("load-bytes")) {
            check(lenient.read()[0] == Counters.UNAVAILABLE, lenient.describe(0).note);
        }
    }

    private static void regions() throws Exception {
        for (int i = 0; i < 3; i++) {
            try (Region region = Region.begin(NAME)) {
                region.work(100, 800);
                refusedElsewhere(region::close);
            }
        }
        Region closed = Region.begin("closed");
        closed.close();
        closed.close();
        refused(IllegalStateException.class, "closed", () -> closed.work(1, 1));
        refused(IllegalArgumentException.class, "NUL", () -> Region.begin("a\0b"));
        refused(IllegalArgumentException.class, "surrogate", () -> Region.begin("\ud83d"));
        refused(TallyhoException.class, "before the first", () -> Region.addEvents("page-faults"));
        check(Region.report(Format.CSV).contains(NAME), "report");
    }

    private static void loaders() throws Exception {
        URL[] jar = {Region.class.getProtectionDomain().getCodeSource().getLocation()};
        for (int i = 0; i < 20; i++) {
            try (URLClassLoader loader = new URLClassLoader(jar, null)) {
                Class<?> region = loader.loadClass("tallyho.Region");
                ((AutoCloseable) region.getMethod("begin", String.class).invoke(null, "shared"))
                        .close();
            }
        }
        System.gc();
    }

    private static void benchmark() {
        try (Benchmark bench = new Benchmark().runs(12).warmup(Duration.ofMillis(20))) {
            refused(IllegalStateException.class, "no result", () -> bench.report(Format.TABLE));
            bench.add(NAME, () -> burn(500_000))
                    .add("thrice", () -> burn(1_500_000), () -> burn(2_000_000));
            bench.run().save(Path.of("bench.json"));
            Benchmark.Figure figure = bench.get(1, "cpu-time");
            check(Math.abs(figure.median / 1.5e6 - 1) < 0.2 && figure.runs == 12, figure.median);
            check(Math.abs(figure.ratio / 3 - 1) < 0.2, figure.ratio);
            refused(IllegalStateException.class, "has been run", bench::run);
        }
        try (Benchmark bench =
                        new Benchmark().runs(5).calls(7).warmup(Duration.ZERO).events("cpu-time")) {
            bench.add("count", () -> calls++).run();
            check(calls == (1 + 5) * 7, calls);
        }
        Benchmark closing = new Benchmark().warmup(Duration.ZERO);
        refused(IllegalStateException.class, "a task cannot",
                closing.add("close", closing::close)::run);
        closing.close();
        refused(IllegalStateException.class, "closed", () -> closing.get(0, "wall-time"));
    }

    private static void virtual() throws Exception {
        FutureTask<Void> task = new FutureTask<>(() -> {
            refused(IllegalStateException.class, "virtual", () -> Counters.open("cpu-time"));
            refused(IllegalStateException.class, "virtual", () -> Region.begin("any"));
            refused(IllegalStateException.class, "virtual", Benchmark::new);
        }, null);
        Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
        task.get();
    }

    public static void main(String[] arguments) throws Exception {
        Library.class.getDeclaredMethod(arguments[0]).invoke(null);
    }
}
