"""The `c` target's side of the interface, for an engine whose `instructions` name a microcontroller."""

import json
from pathlib import Path

import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.compiler.pipeline import dump_to
from workbench.jobs.reporter import Reporter
from workbench.network.graph import state_of
from workbench.network.reference.synthetic_inputs import synthetic_inputs
from workbench.targets.c.cortex_m import report, toolchain
from workbench.targets.c.cortex_m.cores import CORES
from workbench.targets.c.cortex_m.int8_ports import Int8Ports, make_ports_int8
from workbench.targets.c.cortex_m.program import compile_for_core
from workbench.targets.c.cortex_m.runner import EmulatedRunner
from workbench.targets.c.cortex_m.sources import description_in, write_sources
from workbench.targets.c.spec import COptions
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.spec import Availability, BuildOutcome, EngineLayer
from workbench_resources.c.cortex_m.engine import INSTALL_QEMU, NO_QEMU, QEMU
from workbench_resources.c.engine import DESCRIPTION_FILE


def probe() -> Availability:
    """It has no devices. An engine can be compiled and run unless something is `missing`."""
    versions = {program: version for program in (toolchain.GCC, QEMU) if (version := toolchain.version_of(program))}
    advice = {toolchain.GCC: (toolchain.NO_GCC, toolchain.INSTALL_GCC), QEMU: (NO_QEMU, INSTALL_QEMU)}
    missing, fix = (" ".join(texts[at] for tool, texts in advice.items() if tool not in versions) for at in (0, 1))
    return Availability(can_build=True, versions=versions, missing=missing, fix=fix)


def build(model: ir.Model, spec: EngineSpec, folder: Path, reporter: Reporter) -> BuildOutcome:
    options, tools = spec.options_as(COptions), probe()
    core, inputs = CORES[options.instructions], synthetic_inputs(model, spec.batch)
    reporter.progress("Generating C")
    int8_ports = _int8_ports(model, options)
    program = compile_for_core(model, core, options.max_count, dump_to(reporter))
    ran_in, notes = report.arithmetic_of(program), list(report.notes_on(program, int8_ports))
    generated = write_sources(program, folder, options, core, int8_ports)
    size, usage, why_not = generated.weight_bytes, None, f"{tools.missing} {tools.fix}".strip()
    if version := tools.versions.get(toolchain.GCC):
        reporter.progress(f"Compiling with {toolchain.GCC} {version}")
        linked = toolchain.compile_firmware(folder, options.c_name, core)
        ports = sum(port.buffer.size_bytes for port in (*program.inputs, *program.outputs))
        size, ram = linked.flash_bytes, generated.arena_bytes + ports + linked.variable_bytes
        footprint = {"flash_bytes": size, "ram_bytes": ram, "compiler": f"{toolchain.GCC} {version}"}
        footprint |= {"weight_bytes": generated.weight_bytes, "arena_bytes": generated.arena_bytes}
        text = json.dumps(description_in(folder) | {"footprint": footprint}, indent=1)
        (folder / DESCRIPTION_FILE).write_text(text + "\n", encoding="utf-8")
    if not why_not:
        reporter.progress(f"Running it on {core.emulated}")
        with EmulatedRunner(folder) as runner:
            usage = runner.usage(inputs)
        notes.append(f"A run takes {usage}.")
    report.describe(folder, options.c_name, core, program, generated, usage)
    return BuildOutcome(
        ran_on=core.emulated if usage else "",
        ran_in=ran_in,
        size_bytes=size,
        notes=notes,
        run_note=why_not and f"{'Compiled' if version else 'Generated'}, and not run: {why_not}",
        layers=tuple(EngineLayer(**step) for step in generated.layers),
    )


def _int8_ports(model: ir.Model, options: COptions) -> Int8Ports:
    if not options.int8_io:
        return {"inputs": {}, "outputs": {}}
    ports = make_ports_int8(model, except_for=state.names if (state := state_of(model)) else ())
    if not any(ports.values()):
        raise InputError(
            "int8_io needs a network that quantizes its inputs or its outputs, and this one does not.",
            "Build it in the precision int8, or leave int8_io out.",
        )
    return ports
