"""Comparing the project's network with another, and showing the samples that a result names."""

from collections.abc import Sequence
from pathlib import Path

from workbench.data.dataset import Thumbnail
from workbench.jobs.job import Job
from workbench.jobs.scheduler import JobContext
from workbench.workspace.methods.base import Methods
from workbench.workspace.operations import compare
from workbench.workspace.operations.compare import Comparison
from workbench.workspace.operations.data import require
from workbench.workspace.operations.network import location_of, path_of
from workbench.workspace.report.differences import Differences
from workbench.workspace.requests import tasks


class CompareMethods(Methods):
    def compare(
        self,
        other: str | Path | None = None,
        *,
        data: str | Path | None = None,
        preprocess: str | None = None,
        class_names: str | Path | None = None,
        part: str | None = None,
        target: str = "ort-cpu",
        precision: str = "fp32",
        threads: int | None = None,
    ) -> Job[Comparison]:
        """Compare accuracy, speed and size with another project or a network's file, or with None as before training.

        Both are built for `target` in `precision`, and run on `data`, which by default is the project's. Neither
        project changes. `preprocess`, `class_names` and `part` are of the other network, where its file does not say:
        a preset or "same", a file of names, and a network of a MAT-file.
        """
        request = compare.CompareRequest(
            None if other is None else location_of(other),
            part,
            None if data is None else location_of(data),
            preprocess,
            None if class_names is None else path_of(class_names),
            target,
            precision,
            threads,
        )
        return self._long("Compare two networks", compare.compare, request)

    def differing_samples(self, comparison: Comparison) -> Job[tuple[Thumbnail, ...]]:
        """Pictures of the samples on which two networks differ most, with their boxes or their masks drawn in."""
        source, differences = comparison.source, Differences.between(comparison)
        shown = differences.most_telling
        return self._jobs.submit_unqueued(
            "Show the samples", lambda job: job.ask(tasks.pictures.gallery, source.signature, source.data, shown, True)
        )

    def thumbnails(self, indices: Sequence[int], of: Comparison | None = None) -> Job[dict[int, Thumbnail]]:
        """By index, some of the samples that engines are validated on, or of those of a comparison."""
        wanted = list(indices)

        def work(job: JobContext) -> dict[int, Thumbnail]:
            if of is not None:
                return job.ask(tasks.pictures.thumbnails, of.source.signature, of.source.data, wanted, True)
            recipe = self._state.recipe
            require(recipe.data, recipe.data.for_measuring[1])
            builds = filter(None, (self._state.engine(recipe, spec).build for spec in recipe.engines))
            # A build's signature spares reading the network.
            signature = next((each.signature for each in builds), None) or job.ask(
                tasks.network.signature, recipe.network
            )
            return job.ask(tasks.pictures.thumbnails, signature, recipe.data.measured_on, wanted, False)

        return self._jobs.submit_unqueued("Show the samples", work)
