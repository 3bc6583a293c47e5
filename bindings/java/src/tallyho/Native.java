package tallyho;

import java.nio.ByteBuffer;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.Arrays;

/**
 * The C library. Text crosses as bytes of real UTF-8, which JNI's own strings are not, and a
 * failure as a negative number or null.
 */
final class Native {
    private static final TallyhoException FAILURE = Loader.load();
    private static final Class<?> VIRTUAL_THREAD = findVirtualThread();

    private Native() {}

    /** Each way into the library starts here, since all that it keeps is for a system's thread. */
    static void enter() {
        if (FAILURE != null) {
            throw new TallyhoException(FAILURE.getMessage(), FAILURE.getCause());
        }
        if (VIRTUAL_THREAD != null && VIRTUAL_THREAD.isInstance(Thread.currentThread())) {
            throw new IllegalStateException("a virtual thread moves between the system's threads, "
                    + "so tallyho cannot count it; use a platform thread");
        }
    }

    private static Class<?> findVirtualThread() {
        Module base = Thread.class.getModule();
        Class<?> found = Class.forName(base, "java.lang.BaseVirtualThread");
        return found != null ? found : Class.forName(base, "java.lang.VirtualThread");
    }

    static IllegalStateException misuse(String what, Thread owner) {
        return new IllegalStateException(owner == null ? what + " is closed"
                : what + " is for the thread that opened it, \"" + owner.getName() + "\"");
    }

    private static TallyhoException failure() {
        return new TallyhoException(new String(error(), StandardCharsets.UTF_8), null);
    }

    static long check(long status) {
        if (status < 0) {
            throw failure();
        }
        return status;
    }

    static String text(byte[] bytes) {
        if (bytes == null) {
            throw failure();
        }
        return new String(bytes, StandardCharsets.UTF_8);
    }

    static byte[] bytes(String text) {
        return bytes(text, StandardCharsets.UTF_8);
    }

    static byte[] bytes(Path path) {
        return bytes(path.toFile().getPath(),
                Charset.forName(System.getProperty("sun.jnu.encoding", "UTF-8")));
    }

    /** With the NUL that C wants. */
    private static byte[] bytes(String text, Charset charset) {
        byte[] bytes = text.getBytes(charset);
        if (text.indexOf('\0') >= 0 || !new String(bytes, charset).equals(text)) {
            throw new IllegalArgumentException("a name cannot have a NUL or half a surrogate pair");
        }
        return Arrays.copyOf(bytes, bytes.length + 1);
    }

    private static native byte[] error();

    static native long addressOf(ByteBuffer buffer);

    static native long countersOpen(byte[] events, boolean allowsUnavailable);

    static native void countersClose(long set);

    static native int countersSize(long set);

    static native int countersRead(long set, long values);

    static native int countersDifference(long set, long values);

    static native int countersStart(long set);

    static native int countersStop(long set);

    static native int countersReset(long set);

    /** The name, source, unit and note, each followed by a NUL. */
    static native byte[] countersDescribe(long set, int index, double[] coverage);

    static native int countersMetric(long set, byte[] name, long values, double[] result);

    /** It is never freed, and nor is a region. */
    static native long regionSite(byte[] name);

    static native int regionBegin(long site);

    static native int regionEnd(long site);

    static native int regionWork(long flops, long bytes);

    static native int regionsAddEvents(byte[] events);

    static native byte[] regionsWrite(int format);

    static native int regionsSave(byte[] path);

    static native int regionsClear();

    static native long benchOpen(byte[] events, long runs, long budgetNs, long calls, byte[] cpus,
            boolean isCold, long polluteBytes);

    static native void benchClose(long bench);

    /** Throws what a task throws. */
    static native int benchRun(long bench, byte[][] names, Object[] tasks, boolean[] haveSetups);

    /** The source, unit and verdict, each followed by a NUL. */
    static native byte[] benchGet(long bench, int task, byte[] event, double[] numbers);

    static native byte[] benchWrite(long bench, int format);

    static native int benchSave(long bench, byte[] path);
}
