"""Answers that follow the user's hand: the network's beside an engine's, sweeps, and activations.

Every method starts an interactive job, so none waits for a build or for training, and a later call supersedes an
earlier one that has not started. Each step remembers its last result under what that came from. A moved threshold
therefore runs nothing, another engine does not run the network again, and an edit or a rebuild is followed by itself.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from workbench.base.errors import Cancelled, InputError, WorkbenchError
from workbench.jobs.devices import kind_of
from workbench.jobs.job import Job
from workbench.jobs.request import Result
from workbench.jobs.scheduler import JobContext, Scheduler
from workbench.network.tensors import Array, Arrays
from workbench.predict.differences import with_differences
from workbench.predict.reading import check_threshold, reduced
from workbench.predict.results import Activations, InputForm, LoadedSample, SideBySide, Sweep, Swept
from workbench.predict.samples import FileSample, Sample, StoredSample
from workbench.project.recipe import Recipe
from workbench.workspace.operations.build import is_ready_to_load, stale_error
from workbench.workspace.operations.network import current_network
from workbench.workspace.operations.predict import PlacedEngine
from workbench.workspace.requests import tasks
from workbench.workspace.state import State
from workbench.workspace.status import build_id_of

_LONGEST_SIDE_OF_A_MASK = 1024
# The points along one value, and along each of two. A newer job waits for one run of them at most.
_POINTS, _POINTS_IN_A_RUN = {1: 101, 2: 41}, 64


class NeedsRebuilding(WorkbenchError):
    """The engine is stale, or the cache lacks it. Building is left to the user, since it could disturb a timing."""


class DeviceInUse(WorkbenchError):
    """A build may be timing kernels on the engine's GPU."""


class LivePredictor:
    def __init__(self, state: State, jobs: Scheduler) -> None:
        self._state, self._jobs = state, jobs
        self._last: dict[str, tuple[object, Any]] = {}

    def form(self) -> Job[InputForm]:
        """How the inputs can be given, with a range for each value."""

        def work(job: JobContext) -> InputForm:
            recipe = self._recipe(job)
            return job.predict(tasks.predict.form, recipe.network, recipe.data)

        return self._jobs.submit_interactive("Load the network", work)

    def answer(
        self,
        sample: Sample,
        engine: str = "",
        threshold: float | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> Job[SideBySide]:
        """An engine that fails leaves its error beside the network's answer. `settings` are a question's answer."""
        return self._jobs.submit_interactive(
            "Try a sample", lambda job: self._answer(job, sample, engine, threshold, dict(settings or {}))
        )

    def sweep(self, sample: LoadedSample, swept: Sequence[Swept], engine: str = "") -> Job[Sweep]:
        """The outputs as one or two of the sample's values go through a range, while the others stay."""
        return self._jobs.submit_interactive("Sweep", lambda job: self._sweep(job, sample, tuple(swept), engine))

    def activations(self, sample: LoadedSample, layer: str) -> Job[Activations]:
        return self._jobs.submit_interactive(
            "Run a layer",
            lambda job: job.predict(
                tasks.predict.activations, self._recipe(job).network, layer, sample.rows, sample.earlier
            ),
        )

    def _remembered(self, step: str, key: object, work: Callable[[], Result]) -> Result:
        if step not in self._last or self._last[step][0] != key:
            self._last[step] = key, work()
        return cast(Result, self._last[step][1])

    def _recipe(self, job: JobContext) -> Recipe:
        """A source that has changed on disk is taken in once, since that means reading all of it."""
        self._remembered("source", self._state.recipe.network, lambda: current_network(self._state, job))
        return self._state.recipe

    def _engine(self, job: JobContext, recipe: Recipe, name: str) -> PlacedEngine:
        spec = recipe.engine(name)

        def place() -> PlacedEngine:
            if not is_ready_to_load(self._state, recipe, spec):
                is_stale = self._state.engine(recipe, spec).state == "stale"
                raise NeedsRebuilding(stale_error(spec).problem if is_stale else f"'{name}' has to be built again.")
            return PlacedEngine.named(self._state, job, recipe, name)

        key = self._remembered("key", (recipe, name), lambda: recipe.engine_key(spec))
        build_id = build_id_of(self._state.project.results, key)
        placed = self._remembered("place", (recipe, name, build_id, job.cluster, self._state.path), place)
        if kind_of(placed.place).is_gpu and job.is_in_use(placed.place):
            raise DeviceInUse(f"'{name}' waits for {placed.place}, which another job is using.")
        return placed

    def _answer(
        self, job: JobContext, sample: Sample, name: str, threshold: float | None, settings: dict[str, object]
    ) -> SideBySide:
        check_threshold(threshold)
        recipe = self._recipe(job)
        network, data = recipe.network, recipe.data
        (loaded,) = self._remembered(
            "sample",
            (network, data, sample, settings, isinstance(sample, FileSample | StoredSample) and sample.version),
            lambda: job.predict(tasks.predict.load, network, data, sample, settings, to_show=True),
        )
        (expected,) = self._remembered(
            "network", loaded, lambda: job.predict(tasks.predict.run_network, network, [loaded.rows], loaded.earlier)
        )
        reader = self._remembered(
            "reader",
            (network, data, None if data.datasets or loaded.placement is None else loaded),
            lambda: job.predict(tasks.predict.reader, network, data, expected),
        )
        usual, placement, seen = reader.usual_threshold(expected), loaded.placement, None
        threshold = usual if usual is None or threshold is None else threshold
        if placement and reader.reading.kind == "pixels":
            placement = reduced(placement, _LONGEST_SIDE_OF_A_MASK)
            seen = placement.over_picture(np.zeros((1, 1), np.int8)) >= 0
        answer = reader.read(loaded.name, expected, placement, threshold)
        both = SideBySide(loaded, answer, threshold, name, notes=(*loaded.notes, *reader.notes))
        try:
            if name:
                engine = self._engine(job, recipe, name)
                (actual,) = self._remembered(
                    "engine", (loaded, engine), lambda: engine.run(job, [loaded.rows], loaded.earlier)
                )
                both = replace(both, engine=reader.read(loaded.name, actual, placement, threshold))
        except Cancelled:
            raise
        except WorkbenchError as error:
            job.stop_if_cancelled()
            both = replace(both, engine_error=error)
        is_shaped = seen is not None and answer.mask is not None and seen.shape == answer.mask.shape
        return with_differences(both, seen if is_shaped else None)

    def _sweep(self, job: JobContext, sample: LoadedSample, swept: tuple[Swept, ...], name: str) -> Sweep:
        recipe = self._recipe(job)
        engine = self._engine(job, recipe, name) if name else None
        rows, positions = _grid(sample.rows, swept)

        def through(run: Callable[[Sequence[Arrays]], list[Arrays]]) -> Array:
            outputs = []
            for start in range(0, len(next(iter(rows.values()))), _POINTS_IN_A_RUN):
                job.stop_if_superseded()
                outputs += run([{key: array[start : start + _POINTS_IN_A_RUN] for key, array in rows.items()}])
            if len({tuple(array.shape for array in each.values()) for each in outputs}) > 1:
                raise InputError("The size of the outputs changes along this sweep.", "Sweep another value.")
            parts = [np.stack([each[key] for each in outputs]) for key in outputs[0]]
            return np.hstack([part.reshape(len(outputs), -1).astype(float) for part in parts]).reshape(
                *map(len, positions), -1
            )

        def both() -> Sweep:
            expected = through(
                lambda some: job.predict(tasks.predict.run_network, recipe.network, some, sample.earlier)
            )
            return Sweep(
                swept,
                positions,
                expected,
                through(lambda some: engine.run(job, some, sample.earlier)) if engine else None,
            )

        # Moving a swept value leaves the sweep as it is.
        first = [array[0].tobytes() for step in (rows, *sample.earlier) for array in step.values()]
        return self._remembered("sweep", (recipe.network, engine, swept, first), both)


def _grid(sample: Arrays, swept: tuple[Swept, ...]) -> tuple[Arrays, tuple[Array, ...]]:
    """A row for each point, with the last value changing fastest, and the positions along each value."""
    places = [(name, at) for name, array in sample.items() for at in range(array.size)]
    positions = []
    for each in swept:
        dtype, evenly = sample[places[each.place][0]].dtype, np.linspace(each.low, each.high, _POINTS[len(swept)])
        positions.append(evenly if dtype.kind == "f" else np.unique(evenly.round()))
    mesh = np.meshgrid(*positions, indexing="ij")
    rows = {name: np.repeat(array, mesh[0].size, axis=0) for name, array in sample.items()}
    for each, values in zip(swept, mesh, strict=True):
        name, at = places[each.place]
        rows[name].reshape(values.size, -1)[:, at] = values.ravel()
    return rows, tuple(positions)
