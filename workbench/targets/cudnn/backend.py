"""The `cudnn` target's side of the interface."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median

import onnx_ir as ir

from workbench.base.errors import InputError, WorkbenchError
from workbench.compiler.ir.program import Program
from workbench.compiler.pipeline import Dump, dump_to
from workbench.jobs.reporter import Reporter
from workbench.network.findings import Finding
from workbench.network.graph import signature_of, state_of
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.passes.fold_constants import fold_constants
from workbench.network.shapes.inference import fix_batch
from workbench.precision.formats import FORMATS, Precision
from workbench.targets.backend import MODEL_FILE, Backend, LayersRefused, Runner
from workbench.targets.cuda_driver import (
    NO_GPU,
    Driver,
    ask_driver,
    chosen_device,
    device_index,
    why_not_in,
    with_limits,
)
from workbench.targets.cudnn import report
from workbench.targets.cudnn.bundle import fill_bundle
from workbench.targets.cudnn.compiler import compile_library
from workbench.targets.cudnn.generate import generate
from workbench.targets.cudnn.kernel_table import compile_for_cudnn
from workbench.targets.cudnn.runner import CudnnRunner
from workbench.targets.cudnn.spec import OLDEST_CAPABILITY, TARGET, CudnnOptions, parse_capability
from workbench.targets.cudnn.toolchain import Capability, MissingTool, Toolchain, find_toolchain
from workbench.targets.cudnn.tuning import remember_tuning, tuning_cache
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.spec import Availability, BuildOutcome, BundleNeeds, Device, EngineLayer
from workbench_resources.cudnn.engine import TUNING_FILE, WEIGHTS_FILE, StepTime

_REPORTED_RUNS, _TURNS = 9, 5


class CudnnBackend(Backend):
    def probe(self) -> Availability:
        driver = ask_driver()
        try:
            tools = find_toolchain()
        except MissingTool as error:
            return Availability(can_build=False, missing=error.problem, fix=error.words, command=error.command)
        reasons = [(device, _why_not_run(device, driver, tools)) for device in driver.devices]
        usable = tuple(with_limits(device, TARGET.precisions) for device, reason in reasons if not reason)
        unusable = {str(device): reason for device, reason in reasons if reason}
        found = Availability(can_build=True, devices=usable, versions=tools.versions, unusable=unusable)
        fix = "Engines are generated and compiled here. Export one, and run it on a machine with a GPU."
        return found if usable else found.changed(missing=next(iter(unusable.values()), NO_GPU), fix=fix)

    def check(self, model: ir.Model) -> list[Finding]:
        # Other open dimensions are the caller's to report. The layers behind them are checked by name alone.
        with suppress(InputError):
            fix_batch(model, 1, keeps_ranges=True)
            fold_constants(model)
        return compile_for_cudnn(model).findings

    def build(self, model: ir.Model, spec: EngineSpec, folder: Path, reporter: Reporter) -> BuildOutcome:
        options, tools, driver = spec.options_as(CudnnOptions), find_toolchain(), ask_driver()
        device = chosen_device(spec.local_device, driver.devices)
        capability = _capability(spec, _newest_format(model, spec), device, tools)
        if state_of(model) and set(options.batch_sizes) - {spec.batch}:
            raise InputError("An engine with state has one number of streams.", "Leave batch_sizes out.")
        if signature_of(model).has_varying_sizes and set(options.batch_sizes) - {spec.batch}:
            advice = "Leave out the option batches, and give the first axis a range too."
            raise InputError("An engine with ranges has no list of batch sizes.", advice)
        reporter.progress("Generating CUDA")
        programs = {spec.batch: _program(model, dump_to(reporter))}
        programs |= {size: _program(_at_batch(folder, size)) for size in options.batch_sizes if size not in programs}
        generated = generate(programs, folder, options, capability, tools.cuda_version[0], spec.precision == "tf32")
        compile_library(folder, options.c_name, capability, tools, reporter)

        ran_on = tuning = ""
        times: dict[int, list[StepTime]] = {}
        runs: dict[int, float] = {}
        obstacle = _why_not_run(device, driver, tools, capability)
        if not obstacle:
            cache = tuning_cache() if options.autotune else None
            with CudnnRunner(folder, device_index(spec.local_device), cache, reporter) as runner:
                ran_on, tuning = runner.device_name, runner.engine.tuning
                reporter.progress("Timing each step")
                try:
                    for size in programs:
                        runs[size], times[size] = median(runner.rehearse(size, _REPORTED_RUNS)), runner.step_times()
                except InputError as error:  # A network that computes indices can refuse made-up inputs.
                    reporter.log(f"The steps were not timed. On made-up inputs, {error.problem}")
                    times, runs = {}, {}
            if options.autotune:
                remember_tuning(tuning)
        (folder / TUNING_FILE).write_text(tuning, encoding="utf-8")
        account = report.examine(generated, times, spec.precision)
        report.write(folder, generated, account, ran_on, runs)
        report.write_steps(folder, generated, spec.precision)
        rows = account.rows[spec.batch]
        note = "Compiled for compute capability {}.{}, and not run. ".format(*capability) + obstacle
        return BuildOutcome(
            ran_on=ran_on,
            ran_in=account.ran_in,
            size_bytes=sum((folder / file).stat().st_size for file in (WEIGHTS_FILE, f"lib{options.c_name}.so")),
            notes=() if obstacle else account.notes,
            run_note=note if obstacle else "",
            layers=tuple(EngineLayer(name=row.kernel, layers=row.layers, precision=row.precision) for row in rows),
        )

    def tunes(self, spec: EngineSpec) -> bool:
        return spec.options_as(CudnnOptions).autotune

    def time_in_turns(self, folders: Sequence[Path], spec: EngineSpec) -> list[float]:
        with ExitStack() as stack:
            runners = [stack.enter_context(CudnnRunner(each, device_index(spec.local_device))) for each in folders]
            turns = [[median(each.rehearse(spec.batch, _REPORTED_RUNS)) for each in runners] for _ in range(_TURNS)]
        return [median(times) for times in zip(*turns, strict=True)]

    def open(self, folder: Path, spec: EngineSpec, threads: int | None = None) -> Runner:
        if chosen_device(spec.local_device, ask_driver().devices) is None:
            raise WorkbenchError(
                "A cudnn engine needs an NVIDIA GPU to run, and this machine has none.",
                "Export it and run the bundle on a machine with a GPU, or build for ort-cpu.",
            )
        return CudnnRunner(folder, device_index(spec.local_device))

    def add_to_bundle(self, folder: Path, spec: EngineSpec, bundle: Path, tolerance: float) -> BundleNeeds:
        return fill_bundle(folder, bundle, tolerance)


def _program(model: ir.Model, dump: Dump | None = None) -> Program:
    compilation = compile_for_cudnn(model, dump)
    if blockers := compilation.blockers():
        raise LayersRefused("The cudnn target", blockers)
    return compilation.program


def _at_batch(folder: Path, size: int) -> ir.Model:
    model = read_onnx(folder / MODEL_FILE)
    if fixed := signature_of(model).fixed_batch:
        raise InputError(
            f"The network's batch size is fixed at {fixed}, so one engine cannot hold several.",
            "Leave out the option batches, or give the inputs a shape whose first dimension is a name.",
        )
    fix_batch(model, size)
    fold_constants(model)
    return model


def _why_not_run(
    device: Device | None, driver: Driver, tools: Toolchain, needed: Capability = OLDEST_CAPABILITY
) -> str:
    if device is None:
        return NO_GPU
    if device.capability < needed:
        return "The {} has compute capability {}, below {}.{}.".format(device.name, device.compute_capability, *needed)
    return driver.why_too_old(tools.cuda_version[0])


def _newest_format(model: ir.Model, spec: EngineSpec) -> Precision:
    """A pin or the network itself can bring in a format that needs a later GPU than the engine's own does."""
    held = {value.dtype for node in model.graph.all_nodes() for value in node.outputs}
    formats = [row for row in FORMATS.values() if row.is_lower and ir.DataType[row.onnx_type] in held]
    return max([FORMATS[spec.precision], *formats], key=lambda row: row.min_capability).name


def _capability(spec: EngineSpec, precision: Precision, device: Device | None, tools: Toolchain) -> Capability:
    known = [capability for capability in tools.capabilities() if capability >= OLDEST_CAPABILITY]
    least = min(capability for capability in known if not why_not_in(precision, capability))
    asked = spec.options_as(CudnnOptions).compute_capability
    if asked == "auto" and device is None:
        return least
    text = device.compute_capability if asked == "auto" and device else asked
    capability = parse_capability(text)
    if capability < least:
        subject = f"The {device.name} has" if asked == "auto" and device else "The option asks for"
        raise InputError(
            "{} compute capability {}, and {} needs {}.{} or later.".format(subject, text, precision, *least),
            "Choose fp32 or fp16."
            if capability >= OLDEST_CAPABILITY
            else "Set compute_capability to compile for another GPU.",
        )
    if asked == "auto":
        # The driver compiles the PTX of the nearest generation for a GPU that is newer than nvcc.
        return max(older for older in known if older <= capability)
    if capability not in known:
        choices = ", ".join("{}.{}".format(*choice) for choice in known)
        raise InputError(f"nvcc {tools.versions['nvcc']} has no compute capability {text}.", f"Choose from: {choices}.")
    return capability
