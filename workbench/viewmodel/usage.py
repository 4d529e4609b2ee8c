"""The words and figures for what an engine takes of a microcontroller."""

from workbench.bundle.forms import why_not_on_microcontroller
from workbench.targets.registry import target_of
from workbench.targets.usage import RESOURCES, Limits, Resource, Usage, amount_text, limit_text
from workbench.workspace.status import Engine

__all__ = ["RESOURCES", "Limits", "Resource", "Usage", "amount_text", "limit_text", "why_not_on_microcontroller"]

NOT_CYCLES = "Instructions are counted under QEMU. They are not cycles, and give no latency."
HAS_NO_TIME = "An engine for a microcontroller is not timed. The last view under Speed has its instructions."


def is_for_microcontroller(engine: Engine) -> bool:
    return target_of(engine.spec).is_emulated


def figures_of(usage: Usage) -> dict[Resource, str]:
    return {each: amount_text(each, usage.of(each)) for each in RESOURCES}
