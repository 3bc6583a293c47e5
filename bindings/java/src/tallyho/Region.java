package tallyho;

import java.nio.file.Path;
import java.util.concurrent.ConcurrentHashMap;

/**
 * One call of a named stretch of code, on one platform thread. Regions nest and recurse. Their
 * table is printed on stderr at exit, or joins the result of {@code tallyho stat}. All class loaders
 * share one table. C code in the same process that links libtallyho has its own.
 */
public final class Region implements AutoCloseable {
    private static final ConcurrentHashMap<String, Long> SITES = new ConcurrentHashMap<>();

    private final long site;
    private Thread owner = Thread.currentThread(); // null once closed

    private Region(long site) {
        this.site = site;
    }

    /** Begins a call, which lasts until {@link #close}. */
    public static Region begin(String name) {
        Native.enter();
        Long site = SITES.get(name);
        Region region = new Region(site != null ? site : newSite(name));
        Native.check(Native.regionBegin(region.site));
        return region;
    }

    private static synchronized long newSite(String name) {
        if (!SITES.containsKey(name)) {
            SITES.put(name, Native.check(Native.regionSite(Native.bytes(name))));
        }
        return SITES.get(name);
    }

    /** Declares work done in this thread's innermost region, which is usually this one. */
    public void work(long flops, long bytes) {
        checkOwner();
        if (flops < 0 || bytes < 0) {
            throw new IllegalArgumentException("work cannot be negative");
        }
        Native.check(Native.regionWork(flops, bytes));
    }

    /** Repeats do nothing. If a region is still open inside it, both end, and this throws. */
    @Override
    public void close() {
        if (owner != null) {
            checkOwner();
            owner = null;
            Native.check(Native.regionEnd(site));
        }
    }

    private void checkOwner() {
        if (owner != Thread.currentThread()) {
            throw Native.misuse("the region", owner);
        }
    }

    /** Counts these events in every region. Call it before the first one begins. */
    public static void addEvents(String events) {
        Native.enter();
        Native.check(Native.regionsAddEvents(Native.bytes(events)));
    }

    /** The figures so far, from all threads. */
    public static String report(Format format) {
        Native.enter();
        return Native.text(Native.regionsWrite(format.ordinal()));
    }

    /** Saves them as a result file for {@code tallyho report}. */
    public static void save(Path path) {
        Native.enter();
        Native.check(Native.regionsSave(Native.bytes(path)));
    }

    /** Forgets the figures of all threads. Open regions stay open, and count from now. */
    public static void clear() {
        Native.enter();
        Native.check(Native.regionsClear());
    }
}
