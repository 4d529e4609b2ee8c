"""Reading an ONNX file, which may be damaged, very old, or made by any exporter.

The message is checked against the limits before anything is built from it. Then the differences between exporters are
removed: weights become initializers, each layer gets a name of its own, and open dimensions get one spelling.
"""

from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError
from onnx_ir.passes.common import (
    LiftConstantsToInitializersPass,
    RemoveInitializersFromInputsPass,
    RemoveUnusedOpsetsPass,
)

from workbench.base import limits
from workbench.base.files import unreadable
from workbench.network.editor import Namer
from workbench.network.graph import (
    SETTINGS,
    add_notes,
    check_metadata,
    constant_of,
    name_of,
    nodes_with_functions,
    operand,
)
from workbench.network.importers.external_weights import resolve_external_weights
from workbench.network.importers.onnx_checks import check_message, damaged
from workbench.network.importers.zip_map import replace_zip_maps
from workbench.network.opsets import normalize_versions, schema_of
from workbench.network.serialization import weights_of
from workbench.network.shapes.inference import infer_from_file

_SIDE_FILES = "workbench.side_files"
_WHOLE_NUMBERS: dict[object, ir.AttributeType] = {
    onnx.defs.OpSchema.AttrType.INT: ir.AttributeType.INT,
    onnx.defs.OpSchema.AttrType.INTS: ir.AttributeType.INTS,
}


def read_onnx(path: Path) -> ir.Model:
    """The network in a file, with every layer named and every shape that can be known."""
    size = limits.checked_size(path, limits.ONNX_FILE)
    try:
        with limits.memory_for_reading(path, size):
            proto = _message_in(path)
        beside = resolve_external_weights(proto, path)
        with limits.memory_for_reading(path, size + sum((path.resolve().parent / n).stat().st_size for n in beside)):
            model = _network_of(proto, path)
    except (ir.serde.SerdeError, ir.passes.PassError, ValueError, TypeError, LookupError, AssertionError) as error:
        raise damaged(path, f"its graph is not valid ({str(error.__cause__ or error)[:300]})") from error
    except OSError as error:
        raise unreadable(path, error) from error
    model.graph.meta[_SIDE_FILES] = beside
    return model


def _message_in(path: Path) -> onnx.ModelProto:
    try:
        proto = onnx.load_model_from_string(path.read_bytes())
    except DecodeError as error:
        if "MaxDepth" in str(error):  # Protocol Buffers has a limit of its own, a little above ours.
            raise limits.NESTING.passed(f"The subgraphs of {path} are nested") from error
        raise damaged(path, "it is cut short, damaged, or not in that format") from error
    if not proto.graph.node:
        raise damaged(path, "it holds no layers")
    if proto.ir_version >= 3 and not proto.opset_import:
        raise damaged(path, "it ends before the list of its operator sets, so it may be cut short")
    check_message(proto, path)
    if proto.ir_version < 2:
        _type_attributes(proto)
    return proto


def _network_of(proto: onnx.ModelProto, path: Path) -> ir.Model:
    notes = replace_zip_maps(proto, path)
    model = ir.serde.deserialize_model(proto)
    add_notes(model, notes)
    model.graph.sort()
    ir.external_data.set_base_dir(model.graph, path.resolve().parent)
    if not model.graph.outputs:  # As MATLAB exports a network that ends in a layer that it does not know.
        model.graph.outputs.extend([node.outputs[0] for node in model.graph if node.outputs and not node.successors()])
        add_notes(model, ["The file names no outputs, so the results that nothing else reads are taken as those."])
    _tidy(model)
    _check_weights(model, path)
    _check_connections(model, path)
    _check_attributes(model, path)
    infer_from_file(model)
    return model


def side_files(model: ir.Model) -> list[str]:
    """The files of external weights of a network that has just been read, relative to its own folder."""
    return list(model.graph.meta.get(_SIDE_FILES, ()))


def _type_attributes(proto: onnx.ModelProto) -> None:
    """The first version of the format left the type of an attribute to be told from the field in use."""
    kinds = {"f": "FLOAT", "i": "INT", "s": "STRING", "t": "TENSOR", "g": "GRAPH"}
    for attribute in (attribute for node in proto.graph.node for attribute in node.attribute):
        for field, _ in attribute.ListFields():
            kind = kinds.get(field.name, field.name.upper())
            if kind in onnx.AttributeProto.AttributeType.keys():  # noqa: SIM118 - not a dict
                attribute.type = getattr(onnx.AttributeProto, kind)


def _check_weights(model: ir.Model, path: Path) -> None:
    for tensor in (tensor for tensor in weights_of(model) if not isinstance(tensor, ir.ExternalTensor)):
        try:
            tensor.numpy()
        except (ValueError, TypeError, AssertionError) as error:
            raise damaged(path, f"the weight '{tensor.name}' does not match its shape") from error


def _check_connections(model: ir.Model, path: Path) -> None:
    used = [value for node in model.graph for value in node.inputs if value is not None]
    for value in (*used, *model.graph.outputs):
        if value.producer() is None and not value.is_initializer() and not value.is_graph_input():
            raise damaged(path, f"nothing produces the tensor '{value.name}'")


def _check_attributes(model: ir.Model, path: Path) -> None:
    """Those that are read as whole numbers must be such. Any other fault is a blocker, and can be repaired."""
    for node in nodes_with_functions(model):
        schema = schema_of(node, model) if node.attributes else None
        for name, attribute in node.attributes.items():
            wanted = schema.attributes[name].type if schema and name in schema.attributes else None
            if not attribute.type or _WHOLE_NUMBERS.get(wanted, attribute.type) != attribute.type:
                raise damaged(path, f"the attribute {name} of the layer '{node.name}' is of the wrong type")


def _tidy(model: ir.Model) -> None:
    """Remove the differences between exporters that do not change what is computed."""
    RemoveInitializersFromInputsPass()(model)
    LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    _normalize_unbind(model)
    normalize_versions(model)
    RemoveUnusedOpsetsPass()(model)
    model.metadata_props.pop(SETTINGS, None)  # They are found from the graph, and never taken from a file.
    nodes = nodes_with_functions(model)
    namer, seen = Namer(name_of(node) for node in nodes), set()
    for value in model.graph.inputs:
        check_metadata(value)
    for node in nodes:
        check_metadata(node)
        if not node.name or node.name in seen:
            node.name = namer(node.name or node.op_type)
        seen.add(node.name)
    for value in ir.convenience.create_value_mapping(model.graph).values():
        if value.shape is not None and not value.is_initializer():
            value.shape = ir.Shape([_dimension(size, value) for size in value.shape])


def _dimension(size: int | ir.SymbolicDim, value: ir.Value) -> int | str | None:
    """Exporters write an open dimension as -1, as "None", or on an input as 0."""
    if isinstance(size, int):
        return None if size < 0 or (size == 0 and (value.is_graph_input() or value.is_graph_output())) else size
    return None if size.value in ("", "None", "?") else size.value


def _normalize_unbind(model: ir.Model) -> None:
    """Exporters write `unbind` as a split into parts of 1 with `keepdims=0`, and ONNX Runtime then drops the axis.

    The standard and its inference heed `keepdims` only where no size is given, so the size is taken away.
    """
    for node in model.graph.all_nodes():
        if node.op_identifier() == ("", "SplitToSequence", "") and node.attributes.get_int("keepdims") == 0:
            size = constant_of(operand(node, 1))
            if size is not None and size.shape == () and size == 1:
                node.resize_inputs(1)
