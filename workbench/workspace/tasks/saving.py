"""Writing the working network as plain ONNX."""

from collections.abc import Sequence
from pathlib import Path

from workbench.jobs.reporter import Reporter
from workbench.network.serialization import write_onnx
from workbench.project.recipe import WorkingNetwork
from workbench.repair.plain_onnx import plain_onnx
from workbench.workspace.tasks.network import edited


def write_network(reporter: Reporter, network: WorkingNetwork, class_names: Sequence[str], path: Path) -> None:
    model = edited(network, reporter)
    reporter.progress(f"Writing {path.name}")
    write_onnx(plain_onnx(model, class_names), path)
