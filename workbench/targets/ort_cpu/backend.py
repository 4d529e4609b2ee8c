"""Building for, and running on, ONNX Runtime's CPU provider. The engine is the network in its precision."""

import json
import shutil
import tempfile
from math import prod
from pathlib import Path

import onnx
import onnx_ir as ir
import onnxruntime as ort
import psutil

from workbench.base import limits
from workbench.base.errors import WorkbenchError
from workbench.base.formatting import count
from workbench.jobs.devices import CPU, CPU_KIND
from workbench.jobs.reporter import Reporter
from workbench.network.findings import Finding
from workbench.network.graph import signature_of, sized_state
from workbench.network.reference.evaluator import cpu_session, plain_reason
from workbench.network.reference.synthetic_inputs import synthetic_inputs
from workbench.precision.formats import QUANTIZED
from workbench.targets.backend import MODEL_FILE, Backend, Runner, copy_scripts
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.host import cpu_name
from workbench.targets.ort_cpu.check import refused_layers
from workbench.targets.ort_cpu.int8_settings import exact_int8_entries
from workbench.targets.ort_cpu.profile import INT8_KERNELS
from workbench.targets.ort_cpu.rewrites import notes_on_rewrites, wrong_rewrites
from workbench.targets.ort_cpu.runner import OrtCpuRunner
from workbench.targets.ort_cpu.spec import OrtCpuOptions
from workbench.targets.spec import Availability, BuildOutcome, BundleNeeds, Device
from workbench_resources.ort_cpu import engine

# The first makes a Gemm with a float bias, which has no int8 kernel. The second moves a rounding up past a float
# layer's MaxPool, which then takes twenty times as long. The third rounds the weights of a layer that we left in float
# between two in int8, with one scale for all its filters.
_HARMFUL_TO_INT8 = ["MatMulAddFusion", "QDQPropagationTransformer", "WeightBiasQuantization"]
_FLOAT_KERNELS = {"Conv", "FusedConv", "ConvTranspose", "Gemm", "FusedGemm", "MatMul", "FusedMatMul"}


class OrtCpuBackend(Backend):
    takes_runtime_operators = True

    def probe(self) -> Availability:
        device = Device(id=CPU, name=cpu_name(), memory_bytes=psutil.virtual_memory().total)
        return Availability(can_build=True, devices=(device,), versions={"ONNX Runtime": ort.__version__})

    def check(self, model: ir.Model) -> list[Finding]:
        return refused_layers(model)

    def build(self, model: ir.Model, spec: EngineSpec, folder: Path, reporter: Reporter) -> BuildOutcome:
        CPU_KIND.index(spec.local_device)  # That refuses any other device.
        is_int8 = spec.precision in QUANTIZED
        entries = [] if is_int8 else exact_int8_entries(model)  # Our own weights cannot saturate.
        disabled = _HARMFUL_TO_INT8 if is_int8 else []
        reporter.progress("Checking ONNX Runtime's optimizations")
        wrong = wrong_rewrites(folder / MODEL_FILE, model, spec.batch, entries, disabled)
        disabled = [*disabled, *wrong]
        stored = {
            "threads": spec.options_as(OrtCpuOptions).threads,
            "switched_on": entries,
            "disabled_optimizers": disabled,
            "wrong_rewrites": wrong,
        }
        stored |= {"state": state.model_dump(mode="json")} if (state := sized_state(model)) else {}
        (folder / engine.OPTIONS_FILE).write_text(json.dumps(stored) + "\n")
        reporter.progress("Loading in ONNX Runtime")
        outcome = BuildOutcome(
            ran_on=cpu_name(),
            ran_in=_arithmetic(model, folder / MODEL_FILE, entries, disabled),
            size_bytes=sum(path.stat().st_size for path in folder.glob(f"{MODEL_FILE}*")),
            notes=notes_on_rewrites(wrong),
        )
        inputs = synthetic_inputs(model, spec.batch)
        with self.open(folder, spec) as runner:
            try:
                runner.run(inputs)
            except WorkbenchError as error:
                # Any float is a fair input. Integers may have to fit each other in a way that the graph does not show.
                if all(array.dtype.kind == "f" for array in inputs.values()):
                    raise
                return outcome.changed(
                    ran_on="", run_note=f"It loads, but does not run on random inputs. {error.problem}"
                )
        return outcome

    def open(self, folder: Path, spec: EngineSpec, threads: int | None = None) -> Runner:
        return OrtCpuRunner(folder, threads)

    def add_to_bundle(self, folder: Path, spec: EngineSpec, bundle: Path, tolerance: float) -> BundleNeeds:
        copy_scripts([Path(engine.__file__)], bundle)
        shutil.copyfile(folder / engine.OPTIONS_FILE, bundle / engine.OPTIONS_FILE)
        release = ".".join(ort.__version__.split(".")[:2])
        return BundleNeeds(python_packages=(f"onnxruntime>={release}",), shape_ranges=_open_lengths(folder))


def _open_lengths(folder: Path) -> dict[str, tuple[tuple[int, ...], tuple[int, ...]]]:
    """An open first axis that is no batch, such as time, is run whole at any length."""
    signature = signature_of(ir.load(folder / MODEL_FILE))
    shapes = {tensor.name: tensor.sized() for tensor in signature.inputs if tensor.has_open_batch}
    if signature.is_batched:
        return {}
    return {
        name: (shape, (int(limits.TENSOR.most) // (prod(shape) or 1), *shape[1:])) for name, shape in shapes.items()
    }


def _arithmetic(model: ir.Model, path: Path, entries: list[str], disabled: list[str]) -> str:
    """What the weighted layers run in, read from the graph as the runtime has fused it. It has no fp16 kernels."""
    if not any("Quantize" in node.op_type or node.op_type in INT8_KERNELS for node in model.graph):
        types = {value.dtype for node in model.graph if node.op_type != "Cast" for value in node.outputs}
        return "fp64" if ir.DataType.DOUBLE in types and ir.DataType.FLOAT not in types else "fp32"
    with tempfile.TemporaryDirectory() as scratch:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = fused = str(Path(scratch) / MODEL_FILE)
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        try:
            cpu_session(path, options, entries, disabled)
        except Exception as error:  # The runtime's errors have no base class of their own.
            raise WorkbenchError(f"ONNX Runtime cannot load the network: {plain_reason(error)}") from error
        ops = [node.op_type for node in onnx.load(fused, load_external_data=False).graph.node]
    in_int8, in_float = sum(op in INT8_KERNELS for op in ops), sum(op in _FLOAT_KERNELS for op in ops)
    if not in_int8:
        return "fp32, on values rounded to 8 bits" if "QuantizeLinear" in ops else "fp32"
    return f"int8, {count(in_float, 'layer')} fp32" if in_float else "int8"
