package tallyho;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.LongBuffer;
import java.util.Objects;

/**
 * A set of events, counted on the platform thread that opened it. Use from another thread, or after
 * closing, throws {@link IllegalStateException}. A set that is never closed is never freed.
 */
public final class Counters implements AutoCloseable {
    /** Stands in for a count that is not known. A missing count is never given as 0. */
    public static final long UNAVAILABLE = -1;

    private final long set;
    private final int size;
    private final LongBuffer buffer; // which C fills without calling back into the JVM
    private final long bufferAddress;
    private Thread owner = Thread.currentThread(); // null once closed

    private Counters(String events, boolean allowsUnavailable) {
        Native.enter();
        set = Native.check(Native.countersOpen(Native.bytes(events), allowsUnavailable));
        size = Native.countersSize(set);
        ByteBuffer memory = ByteBuffer.allocateDirect(size * Long.BYTES);
        buffer = memory.order(ByteOrder.nativeOrder()).asLongBuffer();
        bufferAddress = Native.addressOf(memory);
    }

    /** Starts counting a comma-separated list of names and groups, all of which must count here. */
    public static Counters open(String events) {
        return new Counters(events, false);
    }

    /** The same, but an event that cannot be counted here reads as {@link #UNAVAILABLE}. */
    public static Counters openAllowingUnavailable(String events) {
        return new Counters(events, true);
    }

    /** How many values a read gives: one for each name, with groups expanded. */
    public int size() {
        return size;
    }

    /**
     * Fills in and returns the totals since open or reset, in the order asked. Allocates nothing.
     */
    public long[] read(long[] values) {
        Native.check(Native.countersRead(setFor(values), bufferAddress));
        return copyTo(values);
    }

    /** The same, in a new array. */
    public long[] read() {
        return read(new long[size]);
    }

    /**
     * Fills in and returns the counts since the last difference, open or reset. Allocates nothing.
     */
    public long[] difference(long[] values) {
        Native.check(Native.countersDifference(setFor(values), bufferAddress));
        return copyTo(values);
    }

    /** The same, in a new array. */
    public long[] difference() {
        return difference(new long[size]);
    }

    /** Goes on from the totals at which it was stopped. */
    public void start() {
        Native.check(Native.countersStart(ownSet()));
    }

    /** Freezes the totals, and frees the hardware. */
    public void stop() {
        Native.check(Native.countersStop(ownSet()));
    }

    /** Sets the totals to zero. */
    public void reset() {
        Native.check(Native.countersReset(ownSet()));
    }

    /** Says where value number {@code index} comes from. */
    public Event describe(int index) {
        double[] coverage = new double[1];
        byte[] texts = Native.countersDescribe(ownSet(), Objects.checkIndex(index, size), coverage);
        return new Event(Native.text(texts).split("\0", -1), coverage[0]);
    }

    /** Works out a derived metric, such as "ipc", from values that this set gave. */
    public double metric(String name, long[] values) {
        long own = setFor(values);
        buffer.duplicate().put(values, 0, size);
        double[] result = new double[1];
        Native.check(Native.countersMetric(own, Native.bytes(name), bufferAddress, result));
        Reference.reachabilityFence(buffer);
        return result[0];
    }

    /** Repeats do nothing. Once its own thread has ended, any other may close it. */
    @Override
    public synchronized void close() {
        if (owner == null) {
            return;
        }
        if (owner.isAlive()) {
            ownSet();
        }
        owner = null;
        Native.countersClose(set);
    }

    private long ownSet() {
        if (owner != Thread.currentThread()) {
            throw Native.misuse("the set of counters", owner);
        }
        return set;
    }

    private long setFor(long[] values) {
        if (values.length < size) {
            throw new IllegalArgumentException("the array needs room for " + size + " values");
        }
        return ownSet();
    }

    private long[] copyTo(long[] values) {
        values[0] = buffer.get(0); // most sets have one value, which then needs no loop
        for (int i = 1; i < size; i++) {
            values[i] = buffer.get(i);
        }
        return values;
    }

    /** Where a value comes from. */
    public static final class Event {
        /** The canonical spelling. */
        public final String name;
        /**
         * "hardware", "kernel", "clock", "translated", "modelled", "estimated" or "unavailable".
         */
        public final String source;
        /** "ns", "bytes", or "" for a plain count. */
        public final String unit;
        /** Why it is unavailable, or what to know about its figure; may be "". */
        public final String note;
        /** The share of the time that it was counted; below 1 the count is scaled. */
        public final double coverage;

        private Event(String[] texts, double coverage) {
            name = texts[0];
            source = texts[1];
            unit = texts[2];
            note = texts[3];
            this.coverage = coverage;
        }
    }
}
