package bundle;

/** A failure that the engine's C library reports, with its status and its own words. */
public final class EngineException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** The failing statuses of the C library. */
    public enum Status {
        /** The engine refused the inputs, ran out of memory, or lost its device. */
        FAILED,
        /** A file is missing, or is not as it was exported. */
        BAD_FILES,
        /** This machine lacks the instructions, the GPU, the driver or a library. */
        CANNOT_RUN,
        /** The shape of an input is outside the ranges that the engine takes. */
        BAD_SIZE
    }

    private final Status status;

    EngineException(Status status, String message, Throwable cause) {
        super(message, cause);
        this.status = status;
    }

    public Status status() {
        return status;
    }
}
