package tallyho.agent;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.File;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.lang.module.Configuration;
import java.lang.module.ModuleFinder;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * The measured program, and the group of its threads. Each run has a new thread named "main".
 *
 * <p>The agent carries this one class file, so it has no nested classes. It has no lambdas either,
 * whose first use would warm up the JVM for the program.
 */
final class Program extends ThreadGroup implements Runnable {
    private final Class<?> mainClass;
    private final String[] arguments;
    private final Thread director = Thread.currentThread();
    private final Error exitError = new Error("the program has exited, which ends this run");
    private final Set<Thread> abandoned = new HashSet<>();
    private PrintStream out = System.out;
    private PrintStream err = System.err;

    // The latest run. The agent reads the last four.
    private volatile Thread mainThread;
    private volatile boolean hasExited;
    private volatile int status;
    private volatile boolean hasThrown;
    private volatile boolean haveOthersThrown;
    private boolean hasLeftThreads;

    /** The director is in another group, where Thread.activeCount() does not see it. */
    Program(Class<?> mainClass, String[] arguments) {
        super(Thread.currentThread().getThreadGroup().getParent(), "main");
        this.mainClass = mainClass;
        this.arguments = arguments == null ? new String[0] : arguments;
    }

    /** Makes one run. Returns null, or why there can be no more. */
    String runOnce(boolean wantsFreshLoader, long unwindNs) throws IOException {
        restoreStreams();
        Set<Thread> before = new HashSet<>(liveThreads());
        mainThread = new Thread(this, this, "main");
        if (wantsFreshLoader) {
            mainThread.setContextClassLoader(freshLoader());
        }
        synchronized (this) {
            hasExited = hasThrown = haveOthersThrown = false;
            status = 0;
            Thread.interrupted();
        }
        mainThread.start();
        awaitEnd();
        stopCounting();
        String failure = hasExited && !hasThrown ? unwind(unwindNs) : null;
        hasLeftThreads = !before.containsAll(liveThreads());
        return failure;
    }

    @Override
    public void run() {
        ClassLoader loader = Thread.currentThread().getContextClassLoader();
        callMain(loader == director.getContextClassLoader() ? null : loader, arguments.clone());
    }

    /** Called by the agent, once the run has started. */
    Class<?> load(ClassLoader loader) throws ClassNotFoundException {
        return Class.forName(mainClass.getName(), false, loader);
    }

    /** Called by the agent, if main throws. The thread then ends with that exception. */
    void noteException() {
        hasThrown |= !hasExited && Thread.currentThread() == mainThread;
    }

    /** Called by the agent in place of the JVM's end, on the thread that asked for that. */
    synchronized void exit(int code) {
        if (!hasExited) {
            status = code;
            hasExited = true;
            director.interrupt();
        }
        throw exitError;
    }

    @Override
    public void uncaughtException(Thread thread, Throwable exception) {
        if (!hasExited && exception != exitError) {
            haveOthersThrown |= thread != mainThread;
            super.uncaughtException(thread, exception);
        }
    }

    private List<Thread> liveThreads() {
        for (int room = 64; ; room *= 4) {
            Thread[] threads = new Thread[room];
            int count = getParent().enumerate(threads);
            if (count < room) {
                return Arrays.asList(threads).subList(0, count);
            }
        }
    }

    /** Those that keep a JVM from ending. */
    private List<Thread> awaitedThreads() {
        List<Thread> awaited = new ArrayList<>();
        for (Thread thread : liveThreads()) {
            if (!thread.isDaemon() && thread != director && !abandoned.contains(thread)) {
                awaited.add(thread);
            }
        }
        return awaited;
    }

    private void awaitEnd() {
        for (Thread next = mainThread; next != null && !hasExited; ) {
            try {
                next.join();
            } catch (InterruptedException exitOrStray) {
                continue;
            }
            List<Thread> awaited = awaitedThreads();
            next = hasThrown || awaited.isEmpty() ? null : awaited.get(0);
        }
    }

    /**
     * Ends the threads that an exit would have, so that their locks and memory are free for the
     * next run. Parked ones stay, since a pool that outlives the run may need its idle workers
     * whole.
     */
    private String unwind(long patienceNs) {
        List<Thread> busy = new ArrayList<>();
        for (long start = System.nanoTime(); System.nanoTime() - start < patienceNs; ) {
            busy.clear();
            for (Thread thread : awaitedThreads()) {
                pause(thread);
                if (thread.isAlive() && (thread == mainThread || !isParked(thread))
                        && throwIn(thread, exitError)) {
                    busy.add(thread);
                }
            }
            if (busy.isEmpty()) {
                abandoned.addAll(awaitedThreads());
                return null;
            }
        }
        return "the thread \"" + busy.get(0).getName() + "\" goes on after System.exit, as by "
                + "catching Throwable in a loop; `tallyho bench` starts a JVM for each run";
    }

    /** Most end by themselves, as the error passes up their stack. */
    private static void pause(Thread thread) {
        Thread.interrupted();
        try {
            thread.join(isParked(thread) ? 1 : 20);
        } catch (InterruptedException stray) {
            // The caller looks again.
        }
    }

    /** A program may have replaced or closed any of the three. */
    private void restoreStreams() {
        out = FileDescriptor.out.valid() ? out : printer(FileDescriptor.out);
        err = FileDescriptor.err.valid() ? err : printer(FileDescriptor.err);
        reopen(FileDescriptor.in, 0);
        reopen(FileDescriptor.out, 1);
        reopen(FileDescriptor.err, 2);
        InputStream in = new FileInputStream(FileDescriptor.in);
        System.setIn(new BufferedInputStream(in));
        System.setOut(out);
        System.setErr(err);
    }

    private static PrintStream printer(FileDescriptor descriptor) {
        return new PrintStream(new BufferedOutputStream(new FileOutputStream(descriptor)), true);
    }

    private static Path[] pathsIn(String property) {
        String[] parts = System.getProperty(property, "").split(File.pathSeparator, -1);
        Path[] paths = new Path[parts.length];
        for (int i = 0; i < parts.length; i++) {
            paths[i] = Path.of(parts[i]);
        }
        return paths;
    }

    private ClassLoader freshLoader() throws IOException {
        ClassLoader platform = ClassLoader.getPlatformClassLoader();
        String module = mainClass.getModule().getName();
        if (module != null) {
            ModuleFinder finder = System.getProperty("jdk.module.path") == null
                    ? ModuleFinder.of() : ModuleFinder.of(pathsIn("jdk.module.path"));
            if (finder.find(module).isEmpty()) {
                throw new IOException("--fresh-loader needs " + module + " on the module path");
            }
            Configuration modules = ModuleLayer.boot().configuration()
                    .resolveAndBind(finder, ModuleFinder.of(), Set.of(module));
            return ModuleLayer.boot()
                    .defineModulesWithOneLoader(modules, platform)
                    .findLoader(module);
        }
        List<URL> places = new ArrayList<>();
        for (Path path : pathsIn("java.class.path")) {
            places.add(path.toUri().toURL());
        }
        return new URLClassLoader(places.toArray(new URL[0]), platform);
    }

    /** Counts and calls main, from `loader` unless that is null. */
    private static native void callMain(ClassLoader loader, String[] arguments);

    private static native void stopCounting();

    private static native void reopen(FileDescriptor descriptor, int number);

    private static native boolean isParked(Thread thread);

    /** Returns whether the thread will see it soon, which one that is in native code may not. */
    private static native boolean throwIn(Thread thread, Error error);
}
