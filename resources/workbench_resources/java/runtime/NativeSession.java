package bundle;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodType;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.lang.reflect.Array;
import java.nio.charset.Charset;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.locks.ReentrantLock;

/**
 * A session of the C library, called through the Foreign Function API.
 *
 * <p>One lock covers a run together with the reading of its error, and also covers closing. A close therefore waits
 * for the run that is in progress, and no thread reads another's error.
 */
final class NativeSession implements AutoCloseable {
    /** `runner` is the function of java_binding.c. `batch` is 0 where the first axis does not count samples.
     * With `isCounted`, the size of some output depends on the data, and its tensor has the largest. */
    record Signature(String prefix, String runner, List<Tensor> inputs, List<Tensor> outputs, int batch, boolean isCounted) {}

    private static final Cleaner CLEANER = Cleaner.create();
    // A call can have only so many arguments. Any further tensors are copied.
    private static final int MOST_HELD = 64;
    // Arrays go to the library in groups of batches, so that a GPU can copy one while it computes another.
    private static final long MOST_GROUPED_BYTES = 1 << 26;

    private final Signature signature;
    private final List<Tensor> tensors = new ArrayList<>();
    private final ReentrantLock lock = new ReentrantLock();
    private final Arena memory = Arena.ofAuto();
    private final MemorySegment session, pointers, counts;
    private final MemorySegment[] staged;
    private final SymbolLookup symbols;
    private final boolean keepsState;
    private final MethodHandle run, error;
    private final Map<String, MethodHandle> seldomCalled = new HashMap<>();
    private final Cleaner.Cleanable closing;
    private boolean isClosed;

    @SuppressWarnings("restricted")
    NativeSession(Signature signature, Path library, Path folder, int device) {
        this.signature = signature;
        tensors.addAll(signature.inputs());
        tensors.addAll(signature.outputs());
        staged = new MemorySegment[tensors.size()];
        pointers = memory.allocate(ADDRESS, tensors.size() + 1);
        counts = memory.allocate(JAVA_LONG, signature.outputs().size());
        pointers.setAtIndex(ADDRESS, tensors.size(), counts);

        symbols = load(library);
        keepsState = symbols.find(signature.prefix() + "_reset").isPresent();
        MemorySegment runner = symbols.find(signature.runner()).orElseThrow(() -> new EngineException(
                EngineException.Status.BAD_FILES,
                library + " was built from another bundle. Build it again from the one that these classes came from.", null));
        Linker linker = Linker.nativeLinker();
        int held = Math.min(tensors.size(), MOST_HELD);
        MemoryLayout[] arguments = Collections.nCopies(3 + held, ADDRESS).toArray(MemoryLayout[]::new);
        arguments[2] = JAVA_LONG;
        run = linker.downcallHandle(runner, FunctionDescriptor.of(JAVA_INT, arguments), Linker.Option.firstVariadicArg(3))
                .asSpreader(MemorySegment[].class, held)
                .asType(MethodType.methodType(int.class, MemorySegment.class, MemorySegment.class, long.class, MemorySegment[].class));
        error = function(symbols, "error", FunctionDescriptor.of(ADDRESS, ADDRESS));
        MethodHandle open = function(symbols, "open", FunctionDescriptor.of(JAVA_INT, ADDRESS, ADDRESS, JAVA_INT));
        MethodHandle close = function(symbols, "close", FunctionDescriptor.ofVoid(ADDRESS));

        MemorySegment opened = memory.allocate(ADDRESS);
        byte[] path = (folder.toAbsolutePath() + "\0").getBytes(nativeCharset());
        int status = (int) call(open, opened, memory.allocate(path.length).copyFrom(MemorySegment.ofArray(path)), device);
        MemorySegment handle = session = opened.get(ADDRESS, 0);
        // The cleaner closes a session that the program has dropped, which may be holding a GPU's memory.
        closing = CLEANER.register(this, () -> call(close, handle));
        if (status != 0) {
            EngineException failure = failure(status);
            close();
            throw failure;
        }
    }

    /** Runs any number of samples, some batches at a time. Each input and each result is a primitive array. */
    Object[] predict(Object... arrays) {
        int inputs = arrays.length, batch = Math.max(1, signature.batch()), samples = samplesIn(arrays);
        if (signature.isCounted() && samples != batch) {
            throw new IllegalArgumentException("The number of results depends on the data, so give one batch of " + batch + ".");
        }
        if (keepsState && samples % batch != 0) {
            throw new IllegalArgumentException("Each step takes a sample for each of the " + batch + " streams, and " + samples + " were given.");
        }
        Object[] results = new Object[signature.outputs().size()];
        for (int n = 0; n < results.length && !signature.isCounted(); n++) {
            Tensor output = signature.outputs().get(n);
            results[n] = output.type().newArray(output.elements() * samples / batch);
        }
        lock.lock();
        try {
            checkOpen();
            MemorySegment[] places = new MemorySegment[tensors.size()];
            long fitting = MOST_GROUPED_BYTES / Math.max(1, tensors.stream().mapToLong(Tensor::bytes).sum());
            int group = Math.clamp(fitting, 1, Math.ceilDiv(samples, batch));
            Arrays.setAll(places, n -> staging(n, group));
            for (int first = 0; first < samples; first += group * batch) {
                int used = Math.min(group * batch, samples - first), batches = Math.ceilDiv(used, batch);
                for (int n = 0; n < inputs; n++) {
                    Tensor input = tensors.get(n);
                    int each = (int) (input.elements() / batch);
                    long bytes = input.bytes() / batch;
                    input.type().write(arrays[n], first * each, places[n], used * each);
                    // A short last batch is filled up with its last sample.
                    for (int row = used; row < batches * batch; row++) {
                        MemorySegment.copy(places[n], (used - 1) * bytes, places[n], row * bytes, bytes);
                    }
                }
                runBatches(places, batches);
                for (int n = 0; n < results.length; n++) {
                    Tensor output = signature.outputs().get(n);
                    int start = (int) (output.elements() * first / batch), count = (int) (output.elements() * used / batch);
                    if (signature.isCounted()) results[n] = output.type().newArray(count = (int) counts.getAtIndex(JAVA_LONG, n));
                    output.type().read(places[inputs + n], results[n], start, count);
                }
            }
            return results;
        } finally {
            lock.unlock();
        }
    }

    Object[] predictOne(Object... arrays) {
        int samples = samplesIn(arrays);
        if (samples > 1) throw new IllegalArgumentException("Give one sample, and not " + samples + ".");
        return predict(arrays);
    }

    /** Runs one batch, on a segment for each input and then one for each output. It gives the counts, or else null. */
    long[] predictInto(MemorySegment... segments) {
        int inputs = signature.inputs().size();
        boolean[] isCopied = checked(segments);
        lock.lock();
        try {
            checkOpen();
            MemorySegment[] places = new MemorySegment[segments.length];
            Arrays.setAll(places, n -> isCopied[n] ? staging(n, 1).asSlice(0, segments[n].byteSize()) : segments[n]);
            for (int n = 0; n < inputs; n++) if (isCopied[n]) places[n].copyFrom(segments[n]);
            runBatches(places, 1);
            for (int n = inputs; n < places.length; n++) if (isCopied[n]) segments[n].copyFrom(places[n]);
            return signature.isCounted() ? counts.toArray(JAVA_LONG) : null;
        } finally {
            lock.unlock();
        }
    }

    void reset() {
        inTurn("reset", FunctionDescriptor.of(JAVA_INT, ADDRESS), session);
    }

    void reset(int stream) {
        inTurn("reset_stream", FunctionDescriptor.of(JAVA_INT, ADDRESS, JAVA_INT), session, stream);
    }

    long cacheLength() {
        return (long) inTurn("cache_length", FunctionDescriptor.of(JAVA_LONG, ADDRESS), session);
    }

    /** Calls a function that takes the session and then these. */
    void callInTurn(String name, FunctionDescriptor descriptor, MemorySegment... arguments) {
        List<Object> all = new ArrayList<>(List.of(arguments));
        all.addFirst(session);
        inTurn(name, descriptor, all.toArray());
    }

    /** Calls a function of the library. A result of the type int is a status. */
    private Object inTurn(String name, FunctionDescriptor descriptor, Object... arguments) {
        lock.lock();
        try {
            checkOpen();
            Object result = call(seldomCalled.computeIfAbsent(name, key -> function(symbols, name, descriptor)), arguments);
            if (result instanceof Integer status && status != 0) throw failure(status);
            return result;
        } finally {
            lock.unlock();
        }
    }

    @Override
    public void close() {
        lock.lock();
        try {
            isClosed = true;
            closing.clean();
        } finally {
            lock.unlock();
        }
    }

    private int samplesIn(Object[] arrays) {
        int batch = signature.batch(), samples = arrays.length == 0 ? Math.max(1, batch) : 0;
        for (int n = 0; n < arrays.length; n++) {
            Tensor input = tensors.get(n);
            int length = Array.getLength(Objects.requireNonNull(arrays[n], input.name()));
            long each = input.elements() / Math.max(1, batch);
            if (length == 0 || length % each != 0 || batch == 0 && length != each) {
                throw new IllegalArgumentException("The input '" + input.name() + "' has " + length + " values, and must have "
                        + each + (batch == 0 ? "." : " for each sample."));
            }
            if (n > 0 && length / each != samples) {
                throw new IllegalArgumentException(
                        "The inputs hold different numbers of samples: " + samples + " and " + length / each + ".");
            }
            samples = (int) (length / each);
        }
        return samples;
    }

    /** For each segment, whether the library cannot use it where it lies. */
    private boolean[] checked(MemorySegment[] segments) {
        int inputs = signature.inputs().size();
        boolean[] isCopied = new boolean[segments.length];
        for (int n = 0; n < segments.length; n++) {
            Tensor tensor = tensors.get(n);
            MemorySegment segment = Objects.requireNonNull(segments[n], tensor.name());
            if (segment.byteSize() != tensor.bytes()) {
                throw new IllegalArgumentException("The segment of '" + tensor.name() + "' has " + segment.byteSize()
                        + " bytes, and one batch has " + tensor.bytes() + ".");
            }
            if (n >= inputs && segment.isReadOnly()) {
                throw new IllegalArgumentException("The segment of the output '" + tensor.name() + "' is read-only.");
            }
            isCopied[n] = n >= MOST_HELD || !segment.isNative() || segment.address() % tensor.type().layout().byteSize() != 0;
            for (int other = 0; n >= inputs && other < n; other++) {
                if (segment.asOverlappingSlice(segments[other]).isEmpty()) continue;
                if (other >= inputs) {
                    throw new IllegalArgumentException(
                            "The outputs '" + tensors.get(other).name() + "' and '" + tensor.name() + "' overlap.");
                }
                isCopied[n] = true;
            }
        }
        return isCopied;
    }

    /** With room for at least so many batches. One that is outgrown is left to the garbage collector. */
    private MemorySegment staging(int tensor, int batches) {
        long bytes = tensors.get(tensor).bytes() * batches;
        if (staged[tensor] == null || staged[tensor].byteSize() < bytes) staged[tensor] = Arena.ofAuto().allocate(bytes, 64);
        return staged[tensor];
    }

    private void runBatches(MemorySegment[] places, long batches) {
        for (int n = 0; n < places.length; n++) pointers.setAtIndex(ADDRESS, n, places[n]);
        try {
            // While a segment is an argument of a call, no thread can close its arena.
            int status = (int) run.invokeExact(session, pointers, batches, Arrays.copyOf(places, Math.min(places.length, MOST_HELD)));
            if (status != 0) throw failure(status);
        } catch (RuntimeException | Error unchecked) {
            throw unchecked;
        } catch (Throwable impossible) {
            throw new AssertionError(impossible);
        } finally {
            Reference.reachabilityFence(this);
        }
    }

    private void checkOpen() {
        if (isClosed) throw new IllegalStateException("The engine is closed.");
    }

    @SuppressWarnings("restricted")
    private EngineException failure(int status) {
        String text = ((MemorySegment) call(error, session)).reinterpret(Long.MAX_VALUE).getString(0);
        return new EngineException(EngineException.Status.values()[status - 1], text, null);
    }

    @SuppressWarnings("restricted")
    private MethodHandle function(SymbolLookup symbols, String name, FunctionDescriptor descriptor) {
        return Linker.nativeLinker().downcallHandle(symbols.find(signature.prefix() + "_" + name).orElseThrow(), descriptor);
    }

    /** The library is never unloaded, since a vendor's runtime may leave threads running in it. */
    @SuppressWarnings("restricted")
    private static SymbolLookup load(Path library) {
        if (!Files.isRegularFile(library)) {
            throw new EngineException(EngineException.Status.CANNOT_RUN, "There is no library " + library
                    + ". Build it in the bundle's folder: cmake -S . -B build && cmake --build build", null);
        }
        try {
            return SymbolLookup.libraryLookup(library, Arena.global());
        } catch (IllegalArgumentException cause) {
            throw new EngineException(EngineException.Status.CANNOT_RUN, library + " does not load. It was built for another "
                    + "machine, or a library that it needs is missing. Build it again on this machine.", cause);
        }
    }

    /** That in which C's fopen takes a path. */
    private static Charset nativeCharset() {
        return Charset.forName(System.getProperty("native.encoding"));
    }

    private static Object call(MethodHandle function, Object... arguments) {
        try {
            return function.invokeWithArguments(arguments);
        } catch (RuntimeException | Error unchecked) {
            throw unchecked;
        } catch (Throwable impossible) {
            throw new AssertionError(impossible);
        }
    }
}
