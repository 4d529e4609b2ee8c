"""Building for ONNX Runtime's CUDA provider. Each fast setting is tried, and kept if the outputs stay the same."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from workbench.base.errors import InputError, WorkbenchError
from workbench.base.formatting import count
from workbench.jobs.devices import CUDA_KIND
from workbench.jobs.reporter import Reporter
from workbench.network.findings import Finding
from workbench.network.graph import name_of, signature_of, sized_state, static_shape, subgraphs_of, tensor_info
from workbench.network.reference.synthetic_inputs import synthetic_inputs
from workbench.network.tensors import Arrays
from workbench.targets.backend import Backend, LayersRefused, Runner
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.index_ranges import index_ranges
from workbench.targets.ort_cpu.check import refused_layers
from workbench.targets.ort_cpu.int8_settings import exact_int8_entries
from workbench.targets.ort_cpu.rewrites import notes_on_rewrites, wrong_rewrites
from workbench.targets.ort_cuda.machine import CUDA_MAJOR, REQUIREMENT, availability
from workbench.targets.ort_cuda.runner import OrtCudaRunner
from workbench.targets.ort_cuda.spec import TARGET, OrtCudaOptions
from workbench.targets.runtime_model import RuntimeModel, at_one_shape, copy_to_bundle, written_network
from workbench.targets.spec import Availability, BuildOutcome, BundleNeeds, EngineLayer, MachineNeeds
from workbench_resources.ort_cuda import engine

_SPEED_UPS = ("cuda_graph", "prefer_nhwc", "fuse_conv_bias")
# Another kernel rounds in another order. This share of the largest output tells that from a wrong result.
_SAME_WITHIN = 2e-2


class OrtCudaBackend(Backend):
    def probe(self) -> Availability:
        return availability()

    def check(self, model: ir.Model) -> list[Finding]:
        # Which layers lack a CUDA kernel is known only to a session on a GPU, and so to the build.
        return refused_layers(model)

    def build(self, model: ir.Model, spec: EngineSpec, folder: Path, reporter: Reporter) -> BuildOutcome:
        device, options = self._device(spec), spec.options_as(OrtCudaOptions)
        network, plain = _describe(model, spec, folder)
        reporter.progress("Checking ONNX Runtime's optimizations")
        # Most are the same for any provider. The fusions of quantized layers are the CPU's own, and could saturate.
        wrong = wrong_rewrites(folder / network.file, model, spec.batch, exact_int8_entries(model))
        plain = replace(plain, wrong_rewrites=wrong)
        inputs = synthetic_inputs(model, spec.batch)
        reporter.progress("Loading in ONNX Runtime")
        with OrtCudaRunner(folder, device, plain) as runner:
            placed = runner.engine.placement()
            on_cpu = {name: (op, runner.engine.layers_behind(name)) for name, op, is_on_cpu in placed if is_on_cpu}
            if on_cpu and not options.allow_cpu:
                raise _cpu_error(on_cpu)
            expected, ran_on = runner.run(inputs), runner.device_name
        plain = replace(plain, uses_cpu=bool(on_cpu))

        notes = [f"On the CPU: {(layers or [name])[0]} ({op})." for name, (op, layers) in on_cpu.items()]
        notes += notes_on_rewrites(wrong)
        wanted = [name for name in _SPEED_UPS if getattr(options, name)]
        if options.cuda_graph and (reason := _why_no_graph(network, plain)):
            wanted.remove("cuda_graph")
            notes.append(f"cuda_graph is off: {reason}")
        reporter.progress("Trying the fast settings")

        def fault_with(names: list[str]) -> str:
            return _fault(folder, device, _switched_on(plain, names), inputs, expected) if names else ""

        if fault_with(wanted):
            asked, wanted = wanted, []
            for name in asked:
                if fault := fault_with([*wanted, name]):
                    notes.append(f"{name} is off: {fault}")
                else:
                    wanted.append(name)
        _switched_on(plain, wanted).write(folder)
        return BuildOutcome(
            ran_on=ran_on,
            ran_in=network.written_in(spec.precision) + f", {count(len(on_cpu), 'layer')} on the CPU" * bool(on_cpu),
            size_bytes=sum(path.stat().st_size for path in folder.glob(f"{network.file}*")),
            notes=tuple(notes),
            layers=tuple(EngineLayer(name=name, layers=layers, on_cpu=True) for name, (_, layers) in on_cpu.items()),
        )

    def open(self, folder: Path, spec: EngineSpec, threads: int | None = None) -> Runner:
        return OrtCudaRunner(folder, self._device(spec))

    def add_to_bundle(self, folder: Path, spec: EngineSpec, bundle: Path, tolerance: float) -> BundleNeeds:
        scripts = [Path(engine.__file__).with_name(name) for name in ("engine.py", "gpu_state.py")]
        copy_to_bundle(scripts, folder, [engine.SETTINGS_FILE], bundle)
        release = ".".join(ort.__version__.split(".")[:2])
        return BundleNeeds(
            python_packages=(f"{REQUIREMENT}>={release}",),
            system=("An NVIDIA GPU", f"An NVIDIA driver for CUDA {CUDA_MAJOR} or later"),
            machine=MachineNeeds(gpu=True, cuda=CUDA_MAJOR),
        )

    def _device(self, spec: EngineSpec) -> int:
        index, found = CUDA_KIND.index(spec.local_device), self.probe()
        if not found.devices:
            raise WorkbenchError(f"ort-cuda cannot run here. {found.missing}", found.advice)
        device = next((device for device in found.devices if device.id == f"cuda:{index}"), None)
        if device is None:
            choices = ", ".join(device.id for device in found.devices)
            raise InputError(f"ort-cuda has no device '{spec.local_device}'.", f"Choose from: {choices}.")
        if reason := device.cannot_run.get(spec.precision):
            raise InputError(f"The {device.name} cannot run it: {reason}", "Choose fp32 or fp16.")
        return index


def _describe(model: ir.Model, spec: EngineSpec, folder: Path) -> tuple[RuntimeModel, engine.Settings]:
    """The engine with none of the fast settings, and free to use the CPU, so that the runtime says where it would."""
    network, outputs = written_network(folder), {}
    signature, state = signature_of(network.model), sized_state(model)
    kept = state.names if state else set()
    # An open first axis that is no batch, such as time, is run at any length.
    if signature.is_batched or not any(tensor.has_open_batch for tensor in signature.inputs):
        network = at_one_shape(network, model, folder)
        shapes = {value: static_shape(value) for value in model.graph.outputs if value.name not in kept}
        # A shape that the file declares past a branch or a loop may hold for only some inputs.
        if None not in shapes.values() and not any(map(subgraphs_of, model.graph)):
            outputs = {name_of(value): (list(shape or ()), tensor_info(value).dtype) for value, shape in shapes.items()}
    return network, engine.Settings(
        network=network.file,
        tf32=spec.precision == "tf32",
        conv_search=spec.options_as(OrtCudaOptions).conv_search,
        uses_cpu=True,
        outputs=outputs,
        index_ranges=index_ranges(network.model),
        sources=network.sources,
        state=state.model_dump(mode="json") if state else None,
    )


def _cpu_error(on_cpu: dict[str, tuple[str, list[str]]]) -> WorkbenchError:
    reason = "ONNX Runtime would run it on the CPU."
    findings = [Finding(layer=(layers or [name])[0], op=op, reason=reason) for name, (op, layers) in on_cpu.items()]
    error = LayersRefused(TARGET.title, findings)
    error.fix = "To run them there, allow it under Advanced on the Build page, or add `--set allow_cpu=true`."
    return error


def _why_no_graph(network: RuntimeModel, plain: engine.Settings) -> str:
    if plain.state:
        return "the state changes its place at each step."
    if plain.uses_cpu:
        return "some layers run on the CPU."
    if any(map(subgraphs_of, network.model.graph)):
        return "the network has branches or loops."
    return "" if plain.outputs else "the shapes of the network can vary."


def _switched_on(plain: engine.Settings, names: list[str]) -> engine.Settings:
    switches: dict[str, Any] = dict.fromkeys(names, True)
    return replace(plain, **switches)


def _fault(folder: Path, device: int, settings: engine.Settings, inputs: Arrays, expected: Arrays) -> str:
    """What goes wrong with these settings. Empty if the outputs are those without them."""
    try:
        with OrtCudaRunner(folder, device, settings) as runner:
            # A graph that replays the wrong memory shows only once the inputs change.
            runner.run({name: array * 0 if array.dtype.kind == "f" else array for name, array in inputs.items()})
            if settings.state:
                runner.reset()
            actual = runner.run(inputs)
    except WorkbenchError as error:
        return error.problem
    for name, array in expected.items():
        wanted = array.astype(float)
        allowed = _SAME_WITHIN * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        if actual[name].shape != array.shape or not np.allclose(actual[name], wanted, 0, allowed, equal_nan=True):
            return f"it changes the output '{name}'."
    return ""
