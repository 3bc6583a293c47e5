package tallyho;

/** A failure of the library. The message has the operation, the cause and the remedy. */
public final class TallyhoException extends RuntimeException {
    private static final long serialVersionUID = 1;

    TallyhoException(String message, Throwable cause) {
        super(message, cause);
    }
}
