"""Reading a weight of the working network."""

from workbench.jobs.reporter import Reporter
from workbench.network.describe.weights import view_weight
from workbench.network.weight_view import WeightView
from workbench.project.recipe import WorkingNetwork
from workbench.workspace.tasks.network import edited


def weight(
    reporter: Reporter, network: WorkingNetwork, layer: str, name: str | None, start: tuple[int, int]
) -> WeightView:
    model = edited(network, reporter)
    reporter.progress(f"Reading the weights of {layer}")
    return view_weight(model, layer, name, start)
