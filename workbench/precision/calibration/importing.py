"""Importing a calibration: the workbench's own JSON, MATLAB's table, or TensorRT's calibration cache.

A file that was made for another network is refused. Our own files and MATLAB's show that by their weights. TensorRT's
cache has only tensor names to go by.
"""

import math
from collections.abc import Mapping
from pathlib import Path

import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.base.limits import read_whole
from workbench.data.text import text_of
from workbench.network.graph import computed_operands, name_of, source_layers
from workbench.precision.calibration import tensorrt_cache
from workbench.precision.calibration.calibrate import describe, float_tensors
from workbench.precision.calibration.file import CalibrationFile, parse_calibration
from workbench.precision.calibration.fingerprint import check_layers, layer_digests, listed, refuse, weight_ranges
from workbench.precision.patterns import KEEPS_SCALE, result_of, with_activation
from workbench.precision.pipeline import simplified_fp32
from workbench.precision.settings import METHODS, TensorRange
from workbench.precision.weights import Weights

Limits = dict[ir.Value, tuple[float, float]]

# MATLAB folds batch normalization as we do, in other arithmetic, and shows five digits.
_SAME_WEIGHTS = 2e-3
_STAYS_IN_RANGE = KEEPS_SCALE | {"AveragePool", "GlobalAveragePool", "Relu", "Dropout"}


def import_calibration(network: ir.Model, path: Path) -> tuple[CalibrationFile, list[str]]:
    """With what the user should know of it."""
    content = read_whole(path)
    if content.startswith(b"MATLAB"):
        return _from_table(network, path)
    try:
        content = text_of(content, path).lstrip().encode()
    except InputError:
        content = b""
    if content.startswith(b"{"):
        calibration = parse_calibration(content, path)
        check_layers(calibration.layers, layer_digests(network), path)
        return calibration, []
    if content.startswith(tensorrt_cache.SIGNATURE):
        return _from_cache(network, tensorrt_cache.read_cache(content, path), path)
    raise InputError(
        f"{path} is not a calibration result file.",
        "Give a .json or .mat file that the workbench saved, MATLAB's table, or TensorRT's calibration cache.",
    )


def _from_cache(network: ir.Model, magnitudes: Mapping[str, float], path: Path) -> tuple[CalibrationFile, list[str]]:
    model = simplified_fp32(network)
    limits = {
        value: (-top, top) for value in float_tensors(model) if (top := magnitudes.get(name_of(value))) is not None
    }
    tensors = ir.convenience.create_value_mapping(network.graph)
    # TensorRT makes tensors of its own, with names in brackets.
    unknown = [name for name in magnitudes if name not in tensors and not any(map(name.__contains__, "( "))]
    calibration, notes = _completed(network, model, limits, unknown, path)
    return calibration, [
        f"{path.name} holds no weights, so only the engine's grade shows whether it fits these.",
        *notes,
    ]


def _from_table(network: ir.Model, path: Path) -> tuple[CalibrationFile, list[str]]:
    from workbench.precision.calibration.matlab_table import (  # Slow to import, and seldom needed.
        ACTIVATIONS,
        read_table,
    )

    rows, details = read_table(path)
    if details is not None:
        check_layers(details.layers, layer_digests(network), path)
        # A range that was changed in MATLAB is meant.
        given = {row.name: (row.low, row.high) for row in rows if row.kind == ACTIVATIONS}
        ranges = (
            found
            if given.get(found.tensor) in (None, found.limits["minmax"])
            else _range(found.tensor, found.layer, given[found.tensor])
            for found in details.ranges
        )
        return details.changed(ranges=tuple(ranges)), []

    model, layers = simplified_fp32(network), layer_digests(network)
    own = {(layer, str(found.part)): found for found, folded in weight_ranges(model) for layer in folded}
    tensors = {layer: node.outputs[0] for node in model.graph for layer in source_layers(node)}
    tensors |= {name_of(value): value for value in float_tensors(model) if value.name not in tensors}
    limits, unknown, other_weights = {}, [], []
    for row in rows:
        if row.kind == ACTIVATIONS and (value := tensors.get(row.layer, tensors.get(row.name))) is not None:
            limits[value] = (row.low, row.high)
        elif found := own.get((row.layer, row.kind)) or own.get((row.name.removesuffix(f"_{row.kind}"), row.kind)):
            allowed = _SAME_WEIGHTS * max(-found.low, found.high)
            if not (
                math.isclose(row.low, found.low, abs_tol=allowed)
                and math.isclose(row.high, found.high, abs_tol=allowed)
            ):
                other_weights.append(
                    f"{row.name} ({row.low:.4g} to {row.high:.4g}, not {found.low:.4g} to {found.high:.4g})"
                )
        elif row.layer not in layers:
            unknown.append(row.layer)
    if other_weights:
        refuse(path, {"Other weights in": other_weights, "Not in the network:": dict.fromkeys(unknown)})
    return _completed(network, model, limits, list(dict.fromkeys(unknown)), path)


def _completed(
    network: ir.Model, model: ir.Model, limits: Limits, unknown: list[str], path: Path
) -> tuple[CalibrationFile, list[str]]:
    """Other tools leave out tensors whose range follows from another's, and do not say which cannot be negative."""
    for node in model.graph:
        source, result = next(iter(computed_operands(node)), None), node.outputs[0]
        if node.domain or source is None:
            continue
        follows = node.op_type in _STAYS_IN_RANGE and source in limits
        if follows:
            limits.setdefault(result, limits[source])
        is_rectified = (producer := source.producer()) is not None and with_activation(producer)[1:] == (node,)
        if result in limits and (is_rectified or node.op_type == "Relu" or (follows and limits[source][0] >= 0)):
            limits[result] = (max(limits[result][0], 0), max(limits[result][1], 0))
    layers = filter(None, map(Weights.of, model.graph))
    missing = [source_layers(w.node)[0] for w in layers if w.source not in limits or result_of(w.node) not in limits]
    if missing or not limits:
        refuse(path, {"No range for what goes into or comes out of": missing, "Not in the network:": unknown})
    ranges = [
        _range(name_of(value), layer, limits[value]) for value, layer in float_tensors(model).items() if value in limits
    ]
    notes = [f"{path.name} also names what the network does not have: {listed(unknown)}."] if unknown else []
    return describe(network, ranges, samples=None, preprocessing=None), notes


def _range(tensor: str, layer: str, limits: tuple[float, float]) -> TensorRange:
    return TensorRange(tensor=tensor, layer=layer, limits=dict.fromkeys(METHODS, limits))
