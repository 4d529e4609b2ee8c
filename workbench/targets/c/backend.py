"""The `c` target's side of the interface."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

import onnx_ir as ir
import psutil

from workbench.base.errors import InputError, WorkbenchError
from workbench.base.formatting import count
from workbench.compiler.ir.control_flow import programs_in
from workbench.compiler.ir.program import Program
from workbench.compiler.pipeline import compile_network, dump_to
from workbench.jobs.devices import CPU_KIND
from workbench.jobs.reporter import Reporter
from workbench.network.findings import Finding
from workbench.network.passes.fold_constants import fold_constants
from workbench.network.reference.synthetic_inputs import synthetic_inputs
from workbench.network.shapes.inference import fix_batch
from workbench.targets.backend import Backend, LayersRefused, Runner
from workbench.targets.c.bundle import fill_bundle
from workbench.targets.c.cortex_m import backend as cortex_m
from workbench.targets.c.cortex_m import bundle as cortex_m_bundle
from workbench.targets.c.cortex_m.runner import EmulatedRunner
from workbench.targets.c.generate import Generated, generate
from workbench.targets.c.instructions import Cpu, host_family, instructions_named
from workbench.targets.c.kernels.candidates import candidates_for
from workbench.targets.c.kernels.conv_call import ConvCall, conv_call
from workbench.targets.c.kernels.convolution import Convolution
from workbench.targets.c.kernels.packing import Packer
from workbench.targets.c.kernels.table import kernel_table
from workbench.targets.c.report import describe
from workbench.targets.c.runner import CRunner
from workbench.targets.c.spec import TARGET, COptions
from workbench.targets.c.toolchain import Compiler, compile_library, find_compiler
from workbench.targets.c.tuning import tuned
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.host import cpu_name, install_command
from workbench.targets.spec import Availability, BuildOutcome, BundleNeeds, Device, EngineLayer

# A network that takes longer is run only once for its report.
_SLOW_RUN_MS = 500


class CBackend(Backend):
    def probe(self) -> Availability:
        compiler = find_compiler()
        if compiler is None:
            fix = "Install GCC or Clang, or the ziglang wheel, which holds one."
            missing = "This machine has no C compiler."
            return Availability(can_build=False, missing=missing, fix=fix, command=install_command("ziglang"))
        device = Device(id="cpu", name=cpu_name(), memory_bytes=psutil.virtual_memory().total)
        versions = {"compiler": compiler.version, "instructions": instructions_named("auto").name}
        return Availability(can_build=True, devices=(device,), versions=versions, microcontrollers=cortex_m.probe())

    def check(self, model: ir.Model) -> list[Finding]:
        # Other open dimensions are the caller's to report. The layers behind them are checked by name alone.
        with suppress(InputError):
            fix_batch(model, 1, keeps_ranges=True)
            fold_constants(model)
        return compile_network(model, kernel_table(Cpu(instructions_named("portable")))).findings

    def build(self, model: ir.Model, spec: EngineSpec, folder: Path, reporter: Reporter) -> BuildOutcome:
        CPU_KIND.index(spec.local_device)
        if spec.options_as(COptions).is_for_microcontroller:
            return cortex_m.build(model, spec, folder, reporter)
        options, instructions = spec.options_as(COptions), instructions_named(spec.options_as(COptions).instructions)
        compiler = find_compiler(instructions.family)
        if compiler is None and instructions.family in ("", host_family()):
            machine = self.probe()
            raise WorkbenchError(machine.missing, machine.advice)
        reporter.progress("Generating C")
        cpu = Cpu(instructions, options.threads)
        program = compile_for(model, options, cpu, compiler if instructions.runs_here else None, reporter)
        generated = generate(program, folder, options, cpu)
        footprint = times = None
        if compiler:
            reporter.progress(f"Compiling with {compiler.version}")
            footprint = compile_library(folder, options.c_name, compiler)
        if instructions.runs_here:
            with CRunner(folder) as runner:
                inputs = synthetic_inputs(model, spec.batch)
                times = runner.engine.profile(inputs, 1)
                if sum(times) < _SLOW_RUN_MS:
                    times = runner.engine.profile(inputs, 5)
        facts = [f"The code and the stack are as {compiler.version} compiles them with -O2."] if compiler else []
        facts += [f"Each step was timed apart, on {cpu_name()}."] if times else []
        describe(folder, program, generated, options, instructions, footprint, times, facts)
        done = "Compiled" if compiler else f"Generated, with no compiler for {instructions.family} at hand,"
        compiled = footprint.object_bytes if footprint else 0
        return BuildOutcome(
            ran_on=cpu_name() if times else "",
            ran_in=_arithmetic(program, generated),
            size_bytes=compiled + (0 if generated.embeds_weights and footprint else generated.weight_bytes),
            run_note="" if times else f"{done} and not run: this CPU does not have {instructions.title}.",
            layers=tuple(EngineLayer(**step) for step in generated.layers),
        )

    def open(self, folder: Path, spec: EngineSpec, threads: int | None = None) -> Runner:
        if spec.options_as(COptions).is_for_microcontroller:
            return EmulatedRunner(folder)
        instructions = instructions_named(spec.options_as(COptions).instructions)
        if not instructions.runs_here:
            raise WorkbenchError(
                f"The engine needs {instructions.title}, which this CPU ({cpu_name()}) does not have.",
                "Export it and run the bundle on such a CPU, or build with instructions=auto.",
            )
        return CRunner(folder, threads)

    def add_to_bundle(self, folder: Path, spec: EngineSpec, bundle: Path, tolerance: float) -> BundleNeeds:
        if spec.options_as(COptions).is_for_microcontroller:
            return cortex_m_bundle.fill_bundle(folder, bundle)
        return fill_bundle(folder, bundle, tolerance)


def compile_for(model: ir.Model, options: COptions, cpu: Cpu, compiler: Compiler | None, reporter: Reporter) -> Program:
    """The program with a kernel chosen for each convolution. Autotuning needs a compiler whose code runs here."""
    compilation = compile_network(model, kernel_table(cpu, options.max_count), dump_to(reporter))
    if findings := compilation.blockers():
        raise LayersRefused(f"The {TARGET.name} target", findings)
    program, packer = compilation.program, Packer(cpu.instructions)
    parts = list(programs_in(program))
    convolutions = [operation for part in parts for operation in part.operations if isinstance(operation, Convolution)]
    candidates = {conv: candidates_for(conv, cpu.instructions, options.winograd) for conv in convolutions}
    chosen = {conv: each[0] for conv, each in candidates.items()}
    if options.autotune and compiler:
        chosen |= tuned(candidates, options, cpu, compiler, reporter)
    for part in parts:
        part.operations = [
            conv_call(cpu, x, chosen[x], packer.pack(x, chosen[x])) if isinstance(x, Convolution) else x
            for x in part.operations
        ]
    return program


def _arithmetic(program: Program, generated: Generated) -> str:
    """What the weighted layers run in, or the other steps where there are none."""
    kernels = Counter(x.precision for part in programs_in(program) for x in part.operations if isinstance(x, ConvCall))
    lowest = (
        "int8" if kernels["int8"] else "fp64" if any(x["precision"] == "fp64" for x in generated.layers) else "fp32"
    )
    return f"{lowest}, {count(kernels['fp32'], 'layer')} fp32" if kernels["fp32"] and lowest != "fp32" else lowest
