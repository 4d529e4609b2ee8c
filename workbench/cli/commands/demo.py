"""The command that shows the whole workflow on the built-in samples."""

import tempfile
from pathlib import Path

from workbench import Workspace
from workbench.cli.commands.build import show_build
from workbench.cli.commands.bundle import show_export
from workbench.cli.commands.common import engine_keys
from workbench.cli.commands.repair import show_blockers, show_edits
from workbench.cli.commands.timing import show_latency
from workbench.cli.commands.validate import show_accuracy
from workbench.cli.declarations import command
from workbench.cli.terminal import Terminal
from workbench.viewmodel import Engine

_TARGET = "ort-cpu"


@command("")
def demo(terminal: Terminal) -> None:
    """Repair, calibrate, build, measure and export the built-in samples. Leaves no files."""
    _repair_a_policy(terminal)
    engines = _shrink_a_classifier(terminal)
    terminal.say("\nNow try your own: workbench new NETWORK.onnx -o first.wbproj", "bold")
    listed = [
        engine_keys(each) | {"agreement": each.accuracy.agreement, "p50_ms": each.latency.p50_ms}
        for each in engines
        if each.accuracy and each.latency
    ]
    terminal.result({"engines": listed})


def _repair_a_policy(terminal: Terminal) -> None:
    terminal.say("1. A cart-pole policy that ends in a MATLAB layer\n", "bold")
    with Workspace() as workspace:
        terminal.wait(workspace.set_source("sample:cartpole"))
        show_blockers(terminal, terminal.wait(workspace.check(_TARGET)), _TARGET)
        show_edits(terminal, (report := terminal.wait(workspace.repair(_TARGET))).applied)
        show_blockers(terminal, report.blockers, _TARGET)
        show_build(terminal, engine := terminal.wait(workspace.build(_TARGET)))
        outputs = terminal.wait(workspace.run(engine.name, {"observation": [[0, 0, 0.05, 0]]}))
        terminal.say(f"With the pole leaning 0.05 rad, it pushes the cart with {outputs['action'].item():+.2f} N.")


def _shrink_a_classifier(terminal: Terminal) -> tuple[Engine, ...]:
    terminal.say("\n2. A digit classifier, in fp32 and in int8\n", "bold")
    with Workspace() as workspace, tempfile.TemporaryDirectory() as folder:
        terminal.wait(workspace.set_source("sample:digits"))
        for precision in ("fp32", "int8"):
            # So small a network gains nothing from threads. With that in the engine, the export need not time it again.
            engine = terminal.wait(workspace.build(_TARGET, precision, options={"threads": 1}))
            show_build(terminal, engine)
        terminal.say()
        show_accuracy(terminal, terminal.wait(workspace.validate()))
        terminal.say()
        # Runs of microseconds move with whatever shares the core. Nothing rests on these, and the table has their ±.
        show_latency(terminal, terminal.wait(workspace.bench(), shows_warnings=False))
        terminal.say()
        show_export(terminal, terminal.wait(workspace.export(engine.name, Path(folder) / "bundle")), "a trial bundle")
        return workspace.engines
