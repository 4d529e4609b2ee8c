"""Writing the working network as plain ONNX."""

from collections.abc import Sequence
from pathlib import Path

from workbench.jobs.reporter import Reporter
from workbench.network.graph import name_of
from workbench.network.serialization import write_onnx
from workbench.project.recipe import WorkingNetwork
from workbench.repair.plain_onnx import nonstandard_layers, plain_onnx
from workbench.workspace.tasks.network import edited


def write_network(
    reporter: Reporter, network: WorkingNetwork, class_names: Sequence[str], path: Path
) -> dict[str, str]:
    """The result has the type of each layer that is still not standard ONNX."""
    model = edited(network, reporter)
    reporter.progress(f"Writing {path.name}")
    plain = plain_onnx(model, class_names)
    write_onnx(plain, path)
    return {name_of(node): node.op_type for node in nonstandard_layers(plain)}
