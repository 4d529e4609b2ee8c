"""Building small networks in int8 for the targets that run here."""

from contextlib import contextmanager

from tests.precision.helpers import calibrated
from workbench.jobs.reporter import Reporter
from workbench.network.passes.simplify import simplify
from workbench.targets.backend import load_backend
from workbench.targets.build import build_engine
from workbench.targets.registry import TARGETS

CPU_TARGETS = ("c", "ort-cpu")


@contextmanager
def built(folder, model, x, target, batch=1, pins=None):
    """The outcome of the build, and its open engine."""
    options, folder = {"autotune": False} if target == "c" else {"threads": 1}, folder / "engine"
    target = TARGETS[target]
    spec = target.engine_spec("int8", batch, **options)
    outcome, _ = build_engine(simplify(model), target, spec, folder, Reporter(), calibrated(model, x), pins)
    with load_backend(target).open(folder, spec) as runner:
        yield outcome, runner
