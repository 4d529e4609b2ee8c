"""A built engine for a microcontroller, on its emulated board. It has counts of instructions, and no times."""

from pathlib import Path
from typing import NoReturn

from workbench.network.tensors import Arrays
from workbench.targets.backend import Runner
from workbench.targets.usage import CountedStep, Usage, not_timed
from workbench_resources.c.cortex_m.engine import Engine


class EmulatedRunner(Runner):
    engine: Engine

    def __init__(self, folder: Path) -> None:
        super().__init__(lambda folder, _: Engine(folder), folder, None)
        self.device_name = self.engine.device_name

    def usage(self, inputs: Arrays) -> Usage:
        description = self.engine.description
        with self.user_errors():
            counted = self.engine.count(inputs)
        steps = (
            CountedStep(name=step["name"], layers=step["layers"], precision=step["precision"], instructions=number)
            for step, number in zip(description["steps"], counted["steps"], strict=True)
        )
        return Usage(
            core=description["board"]["core"],
            instructions=counted["instructions"],
            stack_bytes=counted["stack_bytes"],
            steps=tuple(steps),
            **description["footprint"],
        )

    def time(self, inputs: Arrays, runs: int) -> NoReturn:
        raise not_timed("This engine")

    time_calls = time

    def profile(self, inputs: Arrays, runs: int) -> NoReturn:
        raise not_timed("This engine")
