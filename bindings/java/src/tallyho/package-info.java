/**
 * Counts what Java code did, with the events and results of the C library: {@link tallyho.Counters}
 * for a thread's counts, {@link tallyho.Region} for named stretches of code, and {@link
 * tallyho.Benchmark} to compare pieces of code.
 */
package tallyho;
