"""Fingerprints of a network's layers and weights, by which a calibration file of another network is refused."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NoReturn

import numpy as np
import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.network.graph import constant_of, name_of, source_layers
from workbench.precision.calibration.file import WeightRange
from workbench.precision.passes.fuse_dense_bias import fuse_dense_bias
from workbench.precision.weights import Weights

_NAMES_SHOWN = 5


def layer_digests(network: ir.Model) -> dict[str, str]:
    """From the weights as the source stores them, so that a change in how networks are simplified alters none."""
    digests = {}
    for node in network.graph.all_nodes():
        arrays = [
            array for array in map(constant_of, node.inputs) if array is not None and array.dtype.kind not in "biO"
        ]
        numbers = [item.value for item in node.attributes.values() if item.type.name in ("FLOAT", "FLOATS")]
        digest = hashlib.sha256()
        for array in (*arrays, *(np.asarray(number, np.float32) for number in numbers)):
            digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        digests[name_of(node)] = f"{node.op_type} {digest.hexdigest()[:16]}" if arrays or numbers else node.op_type
    return digests


def weight_ranges(model: ir.Model) -> list[tuple[WeightRange, tuple[str, ...]]]:
    """Of a simplified network, each with all the layers that were folded into its own."""
    model, found = model.clone(), []
    fuse_dense_bias(model.graph)
    for weights in filter(None, map(Weights.of, model.graph)):
        layers = source_layers(weights.node)
        for part, array in (("Weights", weights.values), ("Bias", weights.bias)):
            if array is not None and array.size and np.isfinite(array).all():
                found.append((WeightRange(layer=layers[0], part=part, low=array.min(), high=array.max()), layers))
    return found


def check_layers(stored: Mapping[str, str], own: Mapping[str, str], path: Path) -> None:
    both = [name for name in own if name in stored and stored[name] != own[name]]
    retyped = [name for name in both if stored[name].partition(" ")[0] != own[name].partition(" ")[0]]
    differences = {
        "Other weights in": [name for name in both if name not in retyped],
        "Another operator in": retyped,
        "Not in the file:": [name for name in own if name not in stored],
        "Not in the network:": [name for name in stored if name not in own],
    }
    if any(differences.values()):
        refuse(path, differences)


def refuse(path: Path, differences: Mapping[str, Iterable[str]]) -> NoReturn:
    lines = [f"  {kind} {listed(names)}." for kind, given in differences.items() if (names := list(given))]
    raise InputError(
        "\n".join([f"{path} is the calibration of another network:", *lines]),
        "Calibrate this network on data, or load the file that was made for it.",
    )


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
