"""What `bench` and `profile` show of engines for microcontrollers, and the options for their limits."""

from collections.abc import Sequence
from typing import Annotated

from workbench.base import formatting
from workbench.cli.commands.common import engine_keys
from workbench.cli.declarations import option
from workbench.cli.terminal import Terminal
from workbench.viewmodel import Engine
from workbench.viewmodel.usage import NOT_CYCLES, RESOURCES, Limits, amount_text, figures_of

_KEPT = "The project keeps it, until it is set to none."
MaxInstructions = Annotated[
    str | None, option("COUNT", f"For a microcontroller: the most in one run, such as 2.5M. {_KEPT}")
]
MaxFlash = Annotated[str | None, option("SIZE", "The most flash, such as 256KiB.")]
MaxRam = Annotated[str | None, option("SIZE", "The most RAM, with the stack.")]
MaxStack = Annotated[str | None, option("SIZE", "The most stack.")]


def show_usage(terminal: Terminal, engines: Sequence[Engine], limits: Limits) -> None:
    has_limits = limits != Limits()
    rows = [
        [
            *(engine.name, engine.usage.core, engine.build.outcome.ran_in, str(engine.spec.batch)),
            *figures_of(engine.usage).values(),
            *["yes" if engine.fits else "no"] * has_limits,
        ]
        for engine in engines
        if engine.usage and engine.build
    ]
    most = (amount_text(each, limit) if (limit := limits.of(each)) else formatting.ABSENT for each in RESOURCES)
    rows += [["Limit", "", "", "", *most, ""]] * has_limits
    terminal.table(["Engine", "Core", "Ran in", "Batch", *RESOURCES.values(), *["Fits"] * has_limits], rows, 3)
    terminal.say(NOT_CYCLES)
    for engine in (engine for engine in engines if engine.usage and engine.fits is False):
        assert engine.usage is not None
        terminal.say(f"{engine.name} does not fit: {limits.excess_of(engine.usage)}.", "yellow")


def show_steps(terminal: Terminal, engine: Engine) -> None:
    assert engine.usage is not None
    whole = engine.usage.instructions
    rows = [
        [
            *(", ".join(step.layers) or step.name, step.precision, f"{step.instructions:,}"),
            formatting.percent(100 * step.instructions / whole),
        ]
        for step in engine.usage.steps
    ]
    terminal.table(["Layers", "Runs in", "Instructions", "Share"], rows, numbers_from=2)
    terminal.say(f"A whole run takes {whole:,}. {NOT_CYCLES}")
    terminal.result({"name": engine.name, "instructions": whole, "layers": engine.usage.steps})


def usage_keys(engine: Engine, limits: Limits) -> dict[str, object]:
    assert engine.usage is not None
    exceeded = limits.exceeded_by(engine.usage)
    return engine_keys(engine) | engine.usage.model_dump(exclude={"steps"}) | {"fits": engine.fits, "over": exceeded}
