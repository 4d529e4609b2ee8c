package bundle;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.MemorySegment;
import java.lang.reflect.Array;
import java.util.Arrays;
import java.util.List;

/** Runs one batch at the shapes that its inputs have, through the library's predict_shaped. */
final class ShapedCall {
    private static final FunctionDescriptor PREDICT = FunctionDescriptor.of(JAVA_INT, ADDRESS, ADDRESS, ADDRESS, ADDRESS, ADDRESS, ADDRESS);

    private final NativeSession session;
    private final List<Tensor> inputs, outputs;
    private final MemorySegment[] results;

    ShapedCall(NativeSession session, NativeSession.Signature signature) {
        this.session = session;
        inputs = signature.inputs();
        outputs = signature.outputs();
        results = new MemorySegment[outputs.size()];
    }

    synchronized Shaped<?>[] predict(Shaped<?>... given) {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment[] values = new MemorySegment[given.length], shapes = new MemorySegment[given.length];
            for (int n = 0; n < given.length; n++) {
                Tensor input = inputs.get(n);
                if (given[n].shape().length != input.shape().size()) {
                    throw new IllegalArgumentException("The input '" + input.name() + "' has " + input.shape().size()
                            + " axes, and was given the shape " + Arrays.toString(given[n].shape()) + ".");
                }
                int count = Array.getLength(given[n].values());
                values[n] = arena.allocate(input.type().layout(), Math.max(1, count));
                input.type().write(given[n].values(), 0, values[n], count);
                shapes[n] = arena.allocateFrom(JAVA_LONG, given[n].shape());
            }
            MemorySegment[] found = new MemorySegment[results.length];
            Arrays.setAll(found, n -> arena.allocate(JAVA_LONG, outputs.get(n).shape().size()));
            for (int n = 0; n < results.length; n++) if (results[n] == null) makeRoom(n, outputs.get(n).elements());
            try {
                call(arena, values, shapes, found);
            } catch (EngineException failure) {
                // Where only the room was too small, the library has said how much the outputs need.
                boolean hasGrown = false;
                for (int n = 0; n < results.length && failure.status() == EngineException.Status.BAD_SIZE; n++) {
                    hasGrown |= makeRoom(n, elementsIn(found[n]));
                }
                if (!hasGrown) throw failure;
                call(arena, values, shapes, found);
            }
            Shaped<?>[] shaped = new Shaped<?>[results.length];
            for (int n = 0; n < results.length; n++) {
                Object array = outputs.get(n).type().newArray(elementsIn(found[n]));
                outputs.get(n).type().read(results[n], array, 0, Array.getLength(array));
                shaped[n] = new Shaped<>(array, found[n].toArray(JAVA_LONG));
            }
            return shaped;
        }
    }

    private void call(Arena arena, MemorySegment[] values, MemorySegment[] shapes, MemorySegment[] found) {
        long[] room = new long[results.length];
        Arrays.setAll(room, this::roomOf);
        session.callInTurn("predict_shaped", PREDICT, pointers(arena, values), pointers(arena, shapes), pointers(arena, results),
                arena.allocateFrom(JAVA_LONG, room), pointers(arena, found));
    }

    private boolean makeRoom(int output, long elements) {
        if (results[output] != null && elements <= roomOf(output)) return false;
        results[output] = Arena.ofAuto().allocate(outputs.get(output).type().layout(), Math.max(1, elements));
        return true;
    }

    private long roomOf(int output) {
        return results[output].byteSize() / outputs.get(output).type().layout().byteSize();
    }

    /** A size that is not known is -1, and counts as none. */
    private static long elementsIn(MemorySegment shape) {
        return Arrays.stream(shape.toArray(JAVA_LONG)).map(size -> Math.max(0, size)).reduce(1, Math::multiplyExact);
    }

    private static MemorySegment pointers(Arena arena, MemorySegment[] segments) {
        MemorySegment array = arena.allocate(ADDRESS, segments.length);
        for (int n = 0; n < segments.length; n++) array.setAtIndex(ADDRESS, n, segments[n]);
        return array;
    }
}
