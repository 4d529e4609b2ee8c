"""Microbenchmarks of a CPU's peak rates, with ONNX Runtime's kernels on the shapes that suit them best."""

import time
from collections.abc import Callable

import numpy as np
import onnx_ir as ir
import onnxruntime as ort
import psutil

from workbench.explain.results import Roofs
from workbench.measure.machine_load import LoadMonitor
from workbench.network.importers.builder import NetworkBuilder
from workbench.network.reference.evaluator import unoptimized
from workbench.network.serialization import serialize
from workbench.network.tensors import Array
from workbench.targets.host import cpu_name

_SECONDS_EACH, _LEAST_RUNS = 0.06, 3
_ROWS_A_THREAD, _DEPTH, _COLUMNS = 192, 512, 512
# In bytes, from what the caches of a core hold to what those of most CPUs do not.
_WORKING_SETS = (2**18, 2**22, 2**24, 2**26, 2**28)
_LEAST_MOVED = 2**23
_CHAINED = 200


def measure_cpu_roofs(threads: int) -> Roofs:
    """With 0 threads, one for each core. Each figure is the best of many runs, which a busy machine disturbs least."""
    watch = LoadMonitor(set())
    count = threads or psutil.cpu_count(logical=False) or 1
    rows = _ROWS_A_THREAD * count
    products = {
        "fp64": ("MatMul", np.float64, np.float64),
        "fp32": ("MatMul", np.float32, np.float32),
        "int8": ("MatMulInteger", np.uint8, np.int8),
    }
    rates = {}
    for precision, (op, left, right) in products.items():
        seconds = _best(_runner(op, np.ones((rows, _DEPTH), left), np.ones((_DEPTH, _COLUMNS), right), threads))
        rates[precision] = 2 * rows * _DEPTH * _COLUMNS / seconds
    room = psutil.virtual_memory().available // 4
    bandwidths = {size: _bandwidth(size, threads) for size in _WORKING_SETS if size <= max(room, _WORKING_SETS[0])}
    one = np.ones(1, np.float32)
    short, long = (_best(_runner("Relu", one, None, threads, repeats)) for repeats in (1, 1 + _CHAINED))
    return Roofs(
        device=cpu_name(),
        origin="measured",
        operations_per_s=rates,
        bytes_per_s=bandwidths[max(bandwidths)],
        launch_ms=1000 * max(long - short, 0) / _CHAINED,
        threads=count,
        bytes_per_s_by_size=bandwidths,
        was_busy=bool(watch.warning(None)),
    )


def _bandwidth(size: int, threads: int) -> float:
    """Of a copy from one half of so many bytes to the other. A short one is repeated, to outweigh the call."""
    repeats = max(1, _LEAST_MOVED // size)
    return size * repeats / _best(_runner("Relu", np.ones(size // 8, np.float32), None, threads, repeats))


def _runner(op: str, x: Array, weights: Array | None, threads: int, repeats: int = 1) -> Callable[[], object]:
    builder = NetworkBuilder("roof")
    value = builder.input("x", x.shape[1:])
    value.dtype = ir.DataType.from_numpy(x.dtype)
    stored = [] if weights is None else [builder.weight("weights", weights)]
    for _ in range(repeats):
        value = builder.append(op, "layer", [value, *stored])
    result = np.empty(
        x.shape if weights is None else (len(x), weights.shape[1]), x.dtype if x.itemsize > 1 else np.int32
    )
    value.dtype = ir.DataType.from_numpy(result.dtype)
    builder.output(value, "y")
    options = unoptimized()
    options.enable_cpu_mem_arena = True
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = ort.InferenceSession(serialize(builder.model()), options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(result))
    # The binding does not keep its arrays alive.
    return lambda: (session.run_with_iobinding(binding), x, result)


def _best(run: Callable[[], object]) -> float:
    run()
    seconds: list[float] = []
    end = time.perf_counter() + _SECONDS_EACH
    while len(seconds) < _LEAST_RUNS or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return min(seconds)
