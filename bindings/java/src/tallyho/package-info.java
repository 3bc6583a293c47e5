/**
 * Counts what Java code did, with the events and results of the C library: {@link tallyho.Counters}
 * for a thread's counts, {@link tallyho.Region} for named stretches of code, and {@link
 * tallyho.Benchmark} to compare pieces of code.
 *
 * <p>A failure of the library throws {@link tallyho.TallyhoException}. Use after closing, from
 * another thread or from a virtual thread throws {@link IllegalStateException}. An array that is
 * too short, a negative amount, or a name with a NUL or half a surrogate pair throws {@link
 * IllegalArgumentException}.
 */
package tallyho;
