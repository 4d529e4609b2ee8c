package bundle;

import java.io.IOException;
import java.lang.reflect.Array;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;

/**
 * The parts of the self-test. Each prints what it finds, and compares as checking.py does.
 *
 * <p>For each output, vectors/allowed_N.npy has the error that each value may have, and inf where it is not compared.
 * vectors/typical_N.npy has, for each channel, the mean share of that which rounding explains.
 */
final class VectorCheck {
    private VectorCheck() {}

    static boolean filesAreWhole(Path folder) throws IOException, NoSuchAlgorithmException {
        if (!Files.isRegularFile(folder.resolve("manifest.json"))) {
            throw new IOException(folder.toAbsolutePath() + " has no manifest.json. Give the bundle's folder.");
        }
        String manifest = Files.readString(folder.resolve("manifest.json"));
        String listing = manifest.substring(Math.max(0, manifest.lastIndexOf("\"files\":")));
        List<MatchResult> entries = Pattern.compile("\"([^\"]+)\": *\"([0-9a-f]{64})\"").matcher(listing.split("}")[0]).results().toList();
        if (entries.isEmpty()) throw new IOException("manifest.json lists no files. Copy the bundle again.");
        boolean areWhole = true;
        for (MatchResult entry : entries) {
            Path file = folder.resolve(entry.group(1));
            boolean isThere = Files.isRegularFile(file);
            if (isThere && digestOf(file).equals(entry.group(2))) continue;
            System.out.println(entry.group(1) + (isThere ? " has changed since it was exported." : " is missing."));
            areWhole = false;
        }
        return areWhole;
    }

    static boolean outputsMatch(NativeSession session, NativeSession.Signature signature, Path vectors, int cases, double tolerance)
            throws IOException {
        List<Tensor> inputs = signature.inputs(), outputs = signature.outputs();
        Object[] stored = new Object[inputs.size()], given = new Object[inputs.size()];
        for (int n = 0; n < stored.length; n++) stored[n] = Npy.read(vectors.resolve("input_" + n + ".npy")).values();
        double[][] actual = new double[outputs.size()][];
        Arrays.setAll(actual, n -> new double[0]);
        // With state, the cases are steps. Before each: -2 goes on, -1 resets every stream, and another number resets one.
        double[] resets = Files.exists(vectors.resolve("resets.npy")) ? Npy.read(vectors.resolve("resets.npy")).numbers() : null;
        for (int row = 0; row < cases; row++) {
            if (resets != null && resets[row] == -1) session.reset();
            if (resets != null && resets[row] >= 0) session.reset((int) resets[row]);
            for (int n = 0; n < given.length; n++) {
                int count = (int) inputs.get(n).elements();
                given[n] = inputs.get(n).type().newArray(count);
                System.arraycopy(stored[n], row * count, given[n], 0, count);
            }
            Object[] results = session.predict(given);
            for (int n = 0; n < results.length; n++) {
                int count = Array.getLength(results[n]), done = actual[n].length;
                actual[n] = Arrays.copyOf(actual[n], done + count);
                System.arraycopy(outputs.get(n).type().numbers(results[n]), 0, actual[n], done, count);
            }
        }
        boolean passes = true;
        for (int n = 0; n < actual.length; n++) passes &= matches(outputs.get(n), n, actual[n], vectors, cases, tolerance);
        return passes;
    }

    /** Another release of Pillow may have rounded a few pixels the other way. Any change to the steps moves most of them. */
    static boolean preparesAlike(Tensor input, Object prepared, Path vectors, int row) throws IOException {
        double[] actual = input.type().numbers(prepared), stored = Npy.read(vectors.resolve("input_0.npy")).numbers();
        int start = (int) (row * input.elements());
        double[] expected = Arrays.copyOfRange(stored, start, start + actual.length), errors = new double[actual.length];
        Arrays.setAll(errors, n -> Math.abs(actual[n] - expected[n]));
        var levels = Arrays.stream(expected).summaryStatistics();
        var error = Arrays.stream(errors).summaryStatistics();
        double span = levels.getMax() - levels.getMin();
        boolean isAlike = error.getMax() <= span / 100 && error.getAverage() <= span / 10_000;
        System.out.println("Preprocessing: a picture is " + (isAlike ? "" : "NOT ") + "prepared as it was at export");
        return isAlike;
    }

    /** A test that could not tell wrong weights from right ones has not passed. */
    static void printOutcome(boolean passes, Path vectors) throws IOException {
        Path reason = vectors.resolve("not_checked.txt");
        boolean isUnchecked = passes && Files.exists(reason);
        if (isUnchecked) System.out.print(Files.readString(reason));
        System.out.println(isUnchecked ? "Self-test: not checked." : passes ? "Self-test passed." : "Self-test FAILED.");
    }

    static boolean matches(Tensor output, int number, double[] actual, Path vectors, int cases, double tolerance)
            throws IOException {
        Npy stored = Npy.read(vectors.resolve("output_" + number + ".npy"));
        double[] expected = stored.numbers();
        double[] allowed = Npy.read(vectors.resolve("allowed_" + number + ".npy")).numbers();
        Npy channels = Npy.read(vectors.resolve("typical_" + number + ".npy"));
        double[] typical = channels.numbers(), sums = new double[typical.length];
        if (expected.length != actual.length) throw new IOException("The network's shapes do not fit output_" + number + ".npy.");
        long run = 1; // How many values in a row belong to one channel.
        for (int axis = output.shape().size() - 1; axis >= 0 && channels.tensor().shape().get(axis + 1) == 1; axis--) {
            run *= stored.tensor().shape().get(axis + 1);
        }
        double worst = 0, used = 0;
        boolean isCompared = false;
        for (int n = 0; n < actual.length; n++) {
            if (Double.isInfinite(allowed[n])) continue;
            isCompared = true;
            if (actual[n] == expected[n] || Double.isNaN(actual[n]) && Double.isNaN(expected[n])) continue;
            double error = Double.isNaN(actual[n] - expected[n]) ? Double.POSITIVE_INFINITY : Math.abs(actual[n] - expected[n]);
            worst = Math.max(worst, error);
            used = Math.max(used, error / allowed[n]);
            sums[(int) (n / run % sums.length)] += error / allowed[n];
        }
        for (int channel = 0; channel < sums.length; channel++) {
            double mean = sums[channel] * sums.length / actual.length;
            if (mean > 0) used = Math.max(used, mean / (tolerance * typical[channel]));
        }
        String found = String.format(Locale.ROOT, "largest error %.3g in %d cases, %.3g%% of what is allowed", worst, cases, 100 * used);
        System.out.println(output.name() + ": " + (isCompared ? found : "not compared"));
        return used <= 1;
    }

    private static String digestOf(Path file) throws IOException, NoSuchAlgorithmException {
        MessageDigest digest = MessageDigest.getInstance("SHA-256");
        try (var stream = Files.newInputStream(file)) {
            byte[] block = new byte[1 << 16];
            for (int count; (count = stream.read(block)) > 0; ) digest.update(block, 0, count);
        }
        return HexFormat.of().formatHex(digest.digest());
    }
}
