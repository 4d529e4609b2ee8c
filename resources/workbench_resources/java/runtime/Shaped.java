package bundle;

import java.lang.reflect.Array;
import java.util.Arrays;

/**
 * The values of one tensor in row-major order, with its shape.
 *
 * @param <A> the primitive array that holds them, such as {@code float[]}
 */
public record Shaped<A>(A values, long... shape) {
    /** Checks that there is one value for each element of the shape. */
    public Shaped {
        shape = shape.clone();
        long elements = Arrays.stream(shape).reduce(1, Math::multiplyExact);
        if (Arrays.stream(shape).anyMatch(size -> size < 0) || elements != Array.getLength(values)) {
            throw new IllegalArgumentException(Array.getLength(values) + " values do not have the shape " + Arrays.toString(shape) + ".");
        }
    }

    @Override
    public long[] shape() {
        return shape.clone();
    }
}
