import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/** Does what its first argument says, for `tallyho java` to measure. */
public final class Subject {
    private static final int CPUS_AT_START = Runtime.getRuntime().availableProcessors();
    private static int runs;
    private static ExecutorService pool;
    private static volatile long sink;

    private Subject() {}

    /** Takes so much CPU time, by the JVM's own clock. */
    private static void burn(int ms) {
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        long end = clock.getCurrentThreadCpuTime() + ms * 1_000_000L;
        while (clock.getCurrentThreadCpuTime() < end) {
            sink++;
        }
    }

    /** Writing to a private copy of a file faults once for each page. */
    private static void fault(int pages) {
        int pageBytes = Integer.getInteger("page");
        try (RandomAccessFile file = new RandomAccessFile("pages", "rw")) {
            file.setLength((long) pages * pageBytes);
            MappedByteBuffer memory =
                    file.getChannel().map(FileChannel.MapMode.PRIVATE, 0, file.length());
            for (int i = 0; i < pages; i++) {
                memory.put(i * pageBytes, (byte) 1);
            }
        } catch (IOException failure) {
            throw new IllegalStateException(failure);
        }
    }

    private static void share() {
        burn(40);
        fault(2000);
    }

    private static void log(String word) {
        try {
            Files.writeString(Path.of("log"), word + " ", StandardOpenOption.CREATE,
                    StandardOpenOption.APPEND);
        } catch (IOException failure) {
            throw new IllegalStateException(failure);
        }
    }

    /** Its name is like a collector's, and awkward in /proc. */
    private static Thread daemon(Runnable task) {
        Thread thread = new Thread(task, "GC ) look-alike");
        thread.setDaemon(true);
        return thread;
    }

    /** Four shares: main's, a short thread's, an old daemon's, and one that outlasts main. */
    private static void useThreads() throws Exception {
        if (pool == null) {
            pool = Executors.newSingleThreadExecutor(Subject::daemon);
        }
        share();
        Thread brief = new Thread(Subject::share);
        brief.start();
        brief.join();
        pool.submit(Subject::share).get();
        Thread main = Thread.currentThread();
        new Thread(() -> {
            while (main.isAlive()) {
                LockSupport.parkNanos(5_000_000);
            }
            share();
        }).start();
    }

    private static synchronized void exitWithLock(int status) {
        try {
            System.exit(status);
        } catch (Throwable caught) {
            System.out.println("caught");
            burn(100);
            System.exit(9);
        }
    }

    private static void exitOnWorker() throws InterruptedException {
        new Thread(() -> {
            while (true) {
                sink++;
            }
        }).start();
        Executors.newSingleThreadExecutor().execute(() -> System.exit(0));
        new CountDownLatch(1).await();
    }

    /** The JVM has no CPU clock for a virtual thread, so it waits for its carrier's to move on. */
    private static void exitOnVirtualThread() throws Exception {
        Runnable task = () -> {
            for (long end = carrierNs() + 40_000_000; carrierNs() < end; ) {
                sink++;
            }
            System.exit(0);
        };
        Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
        Thread.sleep(600_000);
    }

    @SuppressWarnings("deprecation")
    private static long carrierNs() {
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        return Thread.getAllStackTraces().keySet().stream()
                .filter(thread -> thread.getName().startsWith("ForkJoinPool"))
                .mapToLong(thread -> clock.getThreadCpuTime(thread.getId()))
                .sum();
    }

    private static void swallowExits() {
        while (true) {
            try {
                while (true) {
                    try {
                        System.exit(0);
                    } catch (Throwable inner) {
                        sink++;
                    }
                }
            } catch (Throwable outer) {
                sink++;
            }
        }
    }

    private static void exitEachWay() throws Exception {
        if (runs == 1) {
            Runtime.getRuntime().addShutdownHook(new Thread(() -> log("hook")));
        }
        log("run");
        switch (runs) {
            case 1: System.exit(0); break;
            case 2: Runtime.getRuntime().halt(0); break;
            case 3:
                Runtime.class.getMethod("exit", int.class).invoke(Runtime.getRuntime(), 0);
                break;
            case 4: exitOnWorker(); break;
            default: Runtime.getRuntime().exit(0);
        }
        log("survived");
    }

    private static long größe𝛑(long seed) {
        for (int i = 0; i < 100_000; i++) {
            seed = seed * 31 + (seed >>> 7);
        }
        return seed;
    }

    private static void compute() {
        for (int i = 0; i < 3000; i++) {
            sink += größe𝛑(i);
        }
    }

    public static void main(String[] arguments) throws Exception {
        runs++;
        String act = arguments[0];
        arguments[0] = "spoilt";
        switch (act) {
            case "count": log(runs + "/" + Thread.activeCount()); break;
            case "cpus": log(String.valueOf(CPUS_AT_START)); break;
            case "virtual": exitOnVirtualThread(); break;
            case "leak": daemon(() -> LockSupport.parkNanos(Long.MAX_VALUE)).start(); break;
            case "threads": useThreads(); break;
            case "collect": System.gc(); break;
            case "exits": exitEachWay(); break;
            case "catch": exitWithLock(Integer.parseInt(arguments[1])); break;
            case "swallow": swallowExits(); break;
            case "compute": compute(); break;
            case "hang":
                if (runs == 3) {
                    log("hanging");
                    Thread.sleep(600_000);
                }
                break;
            case "throw":
                if (runs == 3) {
                    throw new IOException("the third run fails");
                }
                break;
            case "copy":
                log(String.valueOf(System.in.transferTo(System.out)));
                System.in.close();
                System.out.close();
                break;
            default: throw new IllegalArgumentException(act);
        }
    }
}
