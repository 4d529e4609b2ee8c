"""Finding the layers that no kernel takes, and whose plain loops do so much work that a user should know beforehand.

One pass over a large tensor is no fault of the loop. A slow one reads each element many times, as a product or a
comparison of all pairs does, and a kernel would do that with blocking or with a better algorithm.
"""

from collections import Counter
from collections.abc import Mapping

from workbench.compiler.ir.control_flow import programs_in
from workbench.compiler.ir.program import Loop, Program
from workbench.network.findings import SlowLayer
from workbench.network.shapes.extents import largest

_LEAST_ITERATIONS, _LEAST_REUSE = 10**8, 32
_ADVICE = {
    "Conv": "The kernels take float32 convolutions over one or two axes, with constant weights.",
    "Einsum": "Write it as a MatMul.",
    "TopK": "It compares all pairs of elements. Only the targets c and cudnn select.",
    **dict.fromkeys(
        ("ScatterElements", "ScatterND"), "It compares each update with each place, except on the target c."
    ),
}


def slow_layers(program: Program, operators: Mapping[str, str]) -> list[SlowLayer]:
    """`operators` has the ONNX operator of each layer."""
    work = Counter[tuple[str, ...]]()
    for loop in (each for part in programs_in(program) for each in part.operations if isinstance(each, Loop)):
        if loop.layers and loop.work >= _LEAST_REUSE * max(largest(x.count) for x in (loop.writes, *loop.reads)):
            work[loop.layers] += loop.work
    found = Counter[str]()
    for layers, iterations in work.items():
        # The loop may also do the work of the small layers around the slow one.
        found[next((name for name in layers if _sums(operators.get(name, ""))), layers[-1])] += iterations
    return [
        SlowLayer(layer=layer, op=operators.get(layer, ""), reason=_reason(operators.get(layer, ""), iterations))
        for layer, iterations in found.most_common()
        if iterations >= _LEAST_ITERATIONS
    ]


def _sums(op: str) -> bool:
    return op in _ADVICE or any(word in op for word in ("Conv", "MatMul", "Gemm", "Pool", "Reduce"))


def _reason(op: str, iterations: int) -> str:
    advice = _ADVICE.get(op, "ONNX Runtime may be much faster.")
    return f"No kernel takes it, so it runs as a plain loop of {iterations:,} iterations. {advice}"
