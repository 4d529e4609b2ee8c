"""What the `ort-cpu` target declares."""

from pydantic import Field

from workbench.base.records import Record
from workbench.precision.settings import QuantizationScheme
from workbench.targets.spec import Target


class OrtCpuOptions(Record):
    threads: int = Field(
        default=0, ge=0, le=1024, title="Threads", description="How many threads one run uses. 0 is one per core."
    )


TARGET = Target(
    name="ort-cpu",
    title="ORT CPU",
    summary="ONNX Runtime on the CPU. Runs anywhere.",
    precisions=("fp32", "int8"),
    options=OrtCpuOptions,
    backend="workbench.targets.ort_cpu.backend:OrtCpuBackend",
    takes_sizes="open",
    scheme=QuantizationScheme(sums_pairs_in_16_bits=True),
    triton_backend="onnxruntime",
)
