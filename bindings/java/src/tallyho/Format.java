package tallyho;

/** The ways to write a result, in the order of the C library's. */
public enum Format {
    TABLE,
    JSON,
    CSV,
    MARKDOWN
}
