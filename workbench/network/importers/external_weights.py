"""Weights that an ONNX file keeps in other files. Those must lie in its own folder."""

from pathlib import Path

import onnx
import onnx_ir as ir

from workbench.base import limits
from workbench.base.errors import InputError
from workbench.base.files import unreadable
from workbench.network.importers.onnx_checks import attribute_tensors, bodies_in, damaged
from workbench.network.source import lies_within


def resolve_external_weights(proto: onnx.ModelProto, path: Path) -> list[str]:
    """Check every tensor that is kept outside, and give the files' names.

    The initializers of the network's graphs stay there until they are needed. All others are brought into the message,
    so that no library is left to look for them, as it would do in the current folder.
    """
    graphs = list(bodies_in(proto.graph))
    functions = [body for function in proto.functions for body in bodies_in(function)]
    staying = _external([tensor for graph in graphs for tensor in getattr(graph, "initializer", ())])
    others = [tensor for body in (*graphs, *functions) for tensor in attribute_tensors(body)]
    brought = _external(others + [tensor for body in functions for tensor in getattr(body, "initializer", ())])
    places = [_checked(tensor, path) for tensor in (*staying, *brought)]
    limits.WEIGHTS.check(sum(place.nbytes for place in places), f"The weights of {path} have")
    limits.ONNX_FILE.check(sum(place.nbytes for place in places[len(staying) :]), f"The constants of {path} have")
    for tensor, place in zip(brought, places[len(staying) :], strict=True):
        try:
            with (path.resolve().parent / place.location).open("rb") as file:
                file.seek(place.offset or 0)
                tensor.raw_data = file.read(place.nbytes)
        except OSError as error:
            raise unreadable(path.parent / place.location, error) from error
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return sorted({str(place.location) for place in places})


def _external(tensors: list[onnx.TensorProto]) -> list[onnx.TensorProto]:
    return [tensor for tensor in tensors if tensor.data_location == onnx.TensorProto.EXTERNAL]


def _checked(stored: onnx.TensorProto, path: Path) -> ir.ExternalTensor:
    folder, tensor = path.resolve().parent, ir.serde.deserialize_tensor(stored)
    assert isinstance(tensor, ir.ExternalTensor)
    name = str(tensor.location)
    if not lies_within(folder, name):
        raise damaged(path, f"it asks for weights outside its own folder, in {name}")
    side = folder / name
    if not side.is_file() or side.stat().st_size < (tensor.offset or 0) + tensor.nbytes:
        raise InputError(
            f"{path} keeps its weights in {name}, which is {'cut short' if side.is_file() else 'missing'}.",
            f"Copy the whole of that file into {folder}.",
        )
    if side.stat().st_nlink > 1:
        raise InputError(
            f"{path} keeps its weights in {name}, which is a hard link, and so may be a file outside its own folder.",
            "Put a copy of that file in its place.",
        )
    return tensor
