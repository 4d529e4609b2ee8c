package bundle;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;

/** The part of the self-test for an engine whose sizes vary. Each folder vectors/size_N has one case at another size. */
final class SizeCheck {
    private SizeCheck() {}

    static boolean outputsMatch(ShapedCall call, NativeSession.Signature signature, Path vectors, int sizes, double tolerance,
            Runnable reset) throws IOException {
        boolean passes = true;
        for (int size = 1; size <= sizes; size++) {
            Path folder = vectors.resolve("size_" + size);
            Shaped<?>[] given = new Shaped<?>[signature.inputs().size()];
            for (int n = 0; n < given.length; n++) {
                Npy stored = Npy.read(folder.resolve("input_" + n + ".npy"));
                given[n] = new Shaped<>(stored.values(), shapeOfACase(stored));
            }
            System.out.println("At " + Arrays.toString(given[0].shape()) + ":");
            reset.run();
            Shaped<?>[] results = call.predict(given);
            for (int n = 0; n < results.length; n++) {
                Tensor output = signature.outputs().get(n);
                passes &= Arrays.equals(results[n].shape(), shapeOfACase(Npy.read(folder.resolve("output_" + n + ".npy"))));
                passes &= VectorCheck.matches(output, n, output.type().numbers(results[n].values()), folder, 1, tolerance);
            }
        }
        return passes;
    }

    private static long[] shapeOfACase(Npy stored) {
        List<Long> shape = stored.tensor().shape();
        return shape.stream().skip(1).mapToLong(Long::longValue).toArray();
    }
}
