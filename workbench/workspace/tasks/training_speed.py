"""Timing the training of the working network in each precision."""

from collections.abc import Sequence

from workbench.jobs.reporter import Reporter
from workbench.project.recipe import WorkingNetwork
from workbench.training.devices.results import PrecisionTimes
from workbench.workspace.tasks.network import model_of
from workbench.workspace.tasks.training import require_torch

_DISTINCT_SAMPLES = 4


def time_each_precision(
    reporter: Reporter,
    network: WorkingNetwork,
    device: str,
    batch_size: int,
    is_fixed: bool,
    layers: str,
    frozen: Sequence[str],
) -> PrecisionTimes:
    require_torch(reporter)
    reporter.progress("Starting PyTorch")
    from workbench.training.devices.timing import time_precisions
    from workbench.training.module.failures import explained
    from workbench.training.module.network import TrainableNetwork

    module = TrainableNetwork(model_of(network, reporter), logits=True)
    module.choose_layers(layers, frozen)
    samples = module.as_inputs(module.synthetic_samples(_DISTINCT_SAMPLES))
    with explained():
        return time_precisions(module, samples, device, batch_size, is_fixed, reporter)
