"""The project's current calibration and its ranking of layers, as the Precision page shows them."""

from workbench.network.summary import NetworkSummary
from workbench.precision.formats import Precision
from workbench.precision.settings import Calibration, Effects, TensorRange
from workbench.project.file import Project
from workbench.project.results import latest
from workbench.workspace.operations.precision import target_for


def current_calibration(project: Project) -> object:
    """Stands for the calibration on record, whose ranges take a job to read. None if there is none."""
    return latest(project.results.calibrations, project.recipe.calibration_key)


def current_effects(project: Project, precision: Precision) -> Effects | None:
    found = latest(project.results.effects, project.recipe.effects_key(precision, target_for(precision).scheme))
    return found.effects if found else None


def results_by_layer(calibration: Calibration, summary: NetworkSummary | None) -> dict[str, TensorRange]:
    """A ReLU is rounded with the layer before it, so both have the range of its result."""
    layers = {layer.name: layer for layer in summary.layers} if summary else {}
    makers = {found.tensor: found.layer for found in calibration.ranges}
    results = {found.layer: found for found in calibration.ranges}
    for found in calibration.ranges:
        layer = layers.get(found.layer)
        maker = (
            layers.get(makers.get(layer.inputs[0].name, "")) if layer and layer.op == "Relu" and layer.inputs else None
        )
        if maker is not None and maker.op in ("Conv", "Gemm", "MatMul", "Add"):
            results[maker.name] = found
    return results
