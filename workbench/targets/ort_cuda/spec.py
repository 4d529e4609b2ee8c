"""What the `ort-cuda` target declares."""

from typing import Literal

from pydantic import Field

from workbench.base.records import Record
from workbench.jobs.devices import CUDA_KIND
from workbench.targets.spec import Target


class OrtCudaOptions(Record):
    cuda_graph: bool = Field(
        default=True,
        title="CUDA graph",
        description="Replay each run as one CUDA graph, where shapes are fixed and all layers run on the GPU.",
    )
    prefer_nhwc: bool = Field(
        default=True, title="Channels last", description="Run convolutions in NHWC, which tensor cores prefer."
    )
    fuse_conv_bias: bool = Field(
        default=True, title="Fuse bias", description="Add each convolution's bias in the convolution's own kernel."
    )
    conv_search: Literal["exhaustive", "heuristic", "default"] = Field(
        default="exhaustive",
        title="Kernel search",
        description="How cuDNN chooses a convolution's kernel when the engine first runs.",
    )
    allow_cpu: bool = Field(
        default=False,
        title="Allow CPU layers",
        description="Let layers that have no CUDA kernel run on the CPU, and list them. Otherwise they are an error.",
    )


TARGET = Target(
    name="ort-cuda",
    title="ORT CUDA",
    summary="ONNX Runtime on an NVIDIA GPU, with IO binding and a CUDA graph.",
    precisions=("fp32", "tf32", "fp16"),
    options=OrtCudaOptions,
    backend="workbench.targets.ort_cuda.backend:OrtCudaBackend",
    takes_sizes="open",
    device_kind=CUDA_KIND,
    triton_backend="onnxruntime",
    checked_as="ort-cpu",
    lacks={
        "int8": "Its CUDA provider has no int8 convolution: it would compute in floats, and slower than fp32.",
        "bf16": "Many of its CUDA kernels take no bf16.",
    },
)
