"""What the `vulkan` target declares."""

from typing import Annotated

from pydantic import Field

from workbench.base.records import Record
from workbench.jobs.devices import VULKAN_KIND
from workbench.precision.settings import QuantizationScheme
from workbench.targets.c_name import C_NAME, TAKEN_NAMES, free_identifier
from workbench.targets.spec import Target


class VulkanOptions(Record):
    autotune: bool = Field(
        default=True,
        title="Autotune",
        description="Time the candidate kernels of each layer on the GPU and keep the fastest. "
        "When off, and on a software driver, an estimate chooses.",
    )
    cooperative_matrices: bool = Field(
        default=True,
        title="Cooperative matrices",
        description="Use the GPU's matrix units for fp16 and int8, where its driver offers them.",
    )
    portable: bool = Field(
        default=False,
        title="Portable",
        description="Use only what every device with Vulkan 1.1 has, so that the bundle runs on the GPU of any maker. "
        "When off, the shaders use all that the chosen device has, which is faster.",
    )
    c_name: Annotated[str, free_identifier((*TAKEN_NAMES.split(), "dl", "vulkan", "wbvk"), ("wb_",))] = C_NAME


TARGET = Target(
    name="vulkan",
    title="Vulkan",
    summary="Generated GLSL compute shaders with a small C runtime, for the GPU of any maker.",
    precisions=("fp32", "fp16", "int8"),
    options=VulkanOptions,
    backend="workbench.targets.vulkan.backend:VulkanBackend",
    takes_sizes="fixed",
    generates_code=True,
    device_kind=VULKAN_KIND,
    builds_on="c",
    scheme=QuantizationScheme(activations="uint8", gives_floats=True, rest="fp16"),
    lacks={
        "tf32": "Vulkan has no such format.",
        "bf16": "Few Vulkan drivers have it, and fp16 is as fast.",
        "fp64": "Many GPUs lack it, and the kernels compute in fp32.",
    },
)
