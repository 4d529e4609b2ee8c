"""Reading what a bundle's `run.py --measure` found on another machine."""

from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field

from workbench.base.records import Record
from workbench.base.stored_formats import Format, only_adds_fields
from workbench.targets.spec import EngineLayer

RESULTS_FORMAT = Format(
    "network-workbench-results",
    "the results of a bundle",
    "It is damaged, or is another file. Give the one that `python run.py --measure results.json` writes in a bundle.",
    (only_adds_fields,),
)


class _Layer(EngineLayer):
    model_config = ConfigDict(extra="ignore")


class BundleResults(Record):
    """It is written only for an engine that has not failed its self-test."""

    engine: str
    key: str
    revision: str = ""  # Of the generator that built the engine.
    machine: str
    device: str = Field(min_length=1)
    versions: dict[str, str]
    self_test: tuple[str, ...]
    not_checked: str = ""  # Why that test could not have failed, if so.
    # Empty, 0 and none for a target that does not report them.
    plan_sha256: str = ""
    ran_in: str
    size_bytes: int = Field(ge=0)
    layers: tuple[_Layer, ...]
    warm_up_runs: int = Field(ge=0)
    times_ms: tuple[Annotated[float, Field(ge=0, allow_inf_nan=False)], ...] = Field(min_length=1)

    @property
    def engine_layers(self) -> tuple[EngineLayer, ...]:
        return tuple(EngineLayer(**dict(layer)) for layer in self.layers)


def read_results(path: Path) -> BundleResults:
    return RESULTS_FORMAT.read(path, BundleResults)
