"""Building a plan with TensorRT or TensorRT-RTX, and running it once if this machine has a GPU for it."""

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import onnx_ir as ir

from workbench.base.errors import InputError, WorkbenchError
from workbench.base.files import shared_cache
from workbench.base.records import key_of
from workbench.jobs.devices import CUDA_KIND
from workbench.jobs.reporter import Reporter
from workbench.network.findings import Finding
from workbench.network.graph import outputs_of, sized_state
from workbench.network.reference.synthetic_inputs import synthetic_inputs
from workbench.targets.backend import Backend, LayersRefused, Runner
from workbench.targets.cuda_driver import ask_driver, chosen_device, why_not_in
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.index_ranges import index_ranges
from workbench.targets.runtime_model import RuntimeModel, at_one_shape, written_network
from workbench.targets.spec import Availability, BuildOutcome, BundleNeeds, Device, Target
from workbench.targets.tensorrt.bundle import fill_bundle
from workbench.targets.tensorrt.check import as_findings, refused_layers
from workbench.targets.tensorrt.machine import availability, default_capabilities
from workbench.targets.tensorrt.runner import TensorRtRunner, engine_layers, user_errors
from workbench.targets.tensorrt.shapes import shape_ranges
from workbench.targets.tensorrt.spec import (
    RTX_TARGET,
    TARGET,
    PlanOptions,
    TensorRtOptions,
    TensorRtRtxOptions,
    parse_capabilities,
)
from workbench_resources.tensorrt.build import Refused, Watcher, build_plan
from workbench_resources.tensorrt.gpu import Gpu
from workbench_resources.tensorrt.library import load_library, release
from workbench_resources.tensorrt.plan import PLAN_FILE, covers, read_plan, write_plan
from workbench_resources.tensorrt.settings import RTX, Settings


class _PlanBackend(Backend):
    target: ClassVar[Target]
    module: ClassVar[str]
    options: ClassVar[type[PlanOptions]]

    def probe(self) -> Availability:
        return availability(self.target, self.module)

    def check(self, model: ir.Model) -> list[Finding]:
        return refused_layers(model, self.module)

    def open(self, folder: Path, spec: EngineSpec, threads: int | None = None) -> Runner:
        if not (folder / PLAN_FILE).exists():
            raise WorkbenchError("The engine has no plan: its bundle builds one.", "Export it, and run the bundle.")
        if (found := self.probe()).devices or not found.versions:
            self._device(found, spec)
            return TensorRtRunner(folder, CUDA_KIND.index(spec.local_device))
        with user_errors():  # A plan that no GPU would help is worth knowing of first.
            read_plan(folder, Settings.read(folder), load_library(self.module))
        raise WorkbenchError(f"A {self.target.name} engine cannot run here. {found.missing}", found.advice)

    def add_to_bundle(self, folder: Path, spec: EngineSpec, bundle: Path, tolerance: float) -> BundleNeeds:
        return fill_bundle(folder, bundle)

    def _device(self, found: Availability, spec: EngineSpec) -> Device:
        """The chosen GPU, if it can run this engine."""
        device = chosen_device(spec.local_device, ask_driver().devices)
        if device is None or device.id not in [usable.id for usable in found.devices]:
            reason = found.unusable.get(str(device), found.missing)
            raise WorkbenchError(f"{self.target.name} cannot use {spec.local_device}. {reason}", found.advice)
        if reason := why_not_in(spec.precision, device.capability):
            raise InputError(f"The {device.name} cannot run it: {reason}", "Choose fp32 or fp16.")
        return device

    def _describe(self, model: ir.Model, spec: EngineSpec, folder: Path) -> tuple[RuntimeModel, Settings]:
        options, network = spec.options_as(self.options), written_network(folder)
        if options.max_batch and sized_state(model):
            raise InputError("An engine with state has one number of streams.", "Leave max_batch out.")
        shapes = shape_ranges(network.model, spec.batch, options)
        if all(least == most for least, _, most in shapes.values()):
            network = at_one_shape(network, model, folder)
        return network, Settings(
            module=self.module,
            network=network.file,
            precision=spec.precision,
            shapes=shapes,
            outputs={tensor.name: tensor.dtype for tensor in outputs_of(model)},
            index_ranges=index_ranges(network.model),
            workspace_mb=options.workspace_mb,
            optimization_level=options.optimization_level,
            cuda_graph=options.cuda_graph,
            sources=network.sources,
            weighted=network.weighted,
            state=state.model_dump(mode="json") if (state := sized_state(model)) else None,
        )

    def _build_plan(
        self, network: RuntimeModel, plan: Settings, folder: Path, device: Device | None, reporter: Reporter
    ) -> None:
        watcher = Watcher(lambda done, total: reporter.progress("Building the plan", done, total))
        with user_errors(), ExitStack() as stack:
            library = load_library(self.module)
            gpu = stack.enter_context(closing(Gpu(CUDA_KIND.index(device.id)))) if device else None
            timings = shared_cache() / "tensorrt" / f"{key_of(library.version, device and device.name)}.cache"
            stack.callback(setattr, library, "on_line", library.on_line)
            library.on_line = reporter.log
            reporter.on_cancel(watcher.stop.set)
            stack.callback(reporter.on_cancel, None)
            reporter.progress("Parsing the network")
            try:
                built = build_plan(
                    library, folder / plan.network, plan, watcher, timings if plan.timing_cache else None
                )
            except Refused as error:
                refusal = LayersRefused(plan.title, as_findings(error.faults, network.model, plan.title))
                if "Turing" in str(error):
                    refusal.fix = "Build it in fp16, or leave 7.5 out of compute_capabilities."
                raise refusal from error
            write_plan(folder, built, library, gpu)
        plan.write(folder)

    def _first_run(
        self, model: ir.Model, network: RuntimeModel, spec: EngineSpec, folder: Path, reporter: Reporter
    ) -> BuildOutcome:
        reporter.progress("Running the plan")
        with TensorRtRunner(folder, CUDA_KIND.index(spec.local_device)) as runner:
            runner.run(synthetic_inputs(model, spec.batch))
            engine, notes = runner.engine, []
            if spec.options_as(self.options).cuda_graph and not (engine.uses_graph or runner.has_cache):
                notes.append("It runs without a CUDA graph, since the plan waits for the GPU in mid-run.")
            if not (ran_in := engine.ran_in):
                notes.append("The inspector does not give the layers' types, so those of the graph are shown.")
            return BuildOutcome(
                ran_on=runner.device_name,
                ran_in=ran_in or network.written_in(spec.precision),
                size_bytes=engine.size_bytes,
                notes=tuple(notes),
                layers=engine_layers(engine.layers()),
            )


class TensorRtBackend(_PlanBackend):
    target, module = TARGET, "tensorrt"
    options = TensorRtOptions

    def build(self, model: ir.Model, spec: EngineSpec, folder: Path, reporter: Reporter) -> BuildOutcome:
        options = spec.options_as(TensorRtOptions)
        device = None if options.on_board else self._device(self.probe(), spec)
        network, plan = self._describe(model, spec, folder)
        plan = replace(
            plan,
            timing_cache=options.timing_cache,
            version_compatible=options.version_compatible,
            hardware_compatibility=options.hardware_compatibility,
        )
        if device is not None:
            self._build_plan(network, plan, folder, device, reporter)
            return self._first_run(model, network, spec, folder, reporter)
        plan.write(folder)
        return BuildOutcome(
            ran_on="",
            ran_in=network.written_in(spec.precision),
            size_bytes=sum(path.stat().st_size for path in folder.glob(f"{network.file}*")),
            run_note=(
                "It has no plan yet. Export it, run `python run.py --measure results.json` in the bundle on the "
                "board, and import that file."
            ),
        )


class TensorRtRtxBackend(_PlanBackend):
    target, module = RTX_TARGET, RTX
    options = TensorRtRtxOptions

    def build(self, model: ir.Model, spec: EngineSpec, folder: Path, reporter: Reporter) -> BuildOutcome:
        found = self.probe()
        if not found.can_build:
            raise WorkbenchError(found.missing, found.advice)
        device = chosen_device(spec.local_device, ask_driver().devices)
        capabilities = parse_capabilities(
            spec.options_as(TensorRtRtxOptions).compute_capabilities
        ) or default_capabilities(device, spec.precision)
        for text in capabilities:
            if reason := why_not_in(spec.precision, release(text)):
                raise InputError(f"A plan for compute capability {text} is asked for, and {reason}", "Choose fp16.")
        if device is None or device.id not in [usable.id for usable in found.devices]:
            obstacle = found.unusable.get(str(device), found.missing)
        elif not covers(capabilities, device.capability):
            obstacle = f"The {device.name} is of {device.compute_capability}."
        else:
            obstacle = ""
        network, plan = self._describe(model, spec, folder)
        plan = replace(plan, compute_capabilities=capabilities)
        self._build_plan(network, plan, folder, None if obstacle else device, reporter)
        if not obstacle:
            return self._first_run(model, network, spec, folder, reporter)
        return BuildOutcome(
            ran_on="",
            ran_in=network.written_in(spec.precision),
            size_bytes=(folder / PLAN_FILE).stat().st_size,
            run_note=f"Built for compute capability {', '.join(capabilities)}, and not run. {obstacle}",
        )
