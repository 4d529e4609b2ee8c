"""Reading a classifier that ends in a ZipMap, as skl2onnx writes it unless told not to.

A ZipMap pairs each row of scores with the classes' labels, and gives a list of dictionaries. An engine gives tensors,
so the output becomes the scores themselves, under the same name and with the classes in the ZipMap's order.
"""

from pathlib import Path

import onnx

from workbench.base.errors import InputError

_MOST_LISTED = 10


def replace_zip_maps(proto: onnx.ModelProto, path: Path) -> list[str]:
    """Rewrite the message in place, and return a note on each output that changed. Refuses any other map."""
    graph, notes = proto.graph, []
    labels_of: dict[str, list[str]] = {}
    for node in (node for node in graph.node if len(node.input) == len(node.output) == 1):
        if (node.domain, node.op_type) == ("ai.onnx.ml", "ZipMap"):
            labels_of[node.output[0]] = _labels(node)
            node.domain, node.op_type = "", "Identity"
            del node.attribute[:]
        elif node.op_type == "Identity" and node.input[0] in labels_of:
            labels_of[node.output[0]] = labels_of[node.input[0]]
    if labels_of and not any(opset.domain in ("", "ai.onnx") for opset in proto.opset_import):
        proto.opset_import.append(onnx.helper.make_opsetid("", 13))
    for value in (*graph.input, *graph.value_info, *graph.output):
        if value.name in labels_of:
            declared = value.type.sequence_type.elem_type.map_type.value_type.tensor_type.elem_type
            shape = None, len(labels_of[value.name])
            value.type.CopyFrom(onnx.helper.make_tensor_type_proto(declared or onnx.TensorProto.FLOAT, shape))
        elif _holds_a_map(value.type):
            raise InputError(
                f"In {path}, '{value.name}' is a dictionary, and an engine takes and gives only tensors.",
                "Export the network without the step that reads or makes dictionaries, such as a DictVectorizer.",
            )
    for value in (value for value in graph.output if value.name in labels_of):
        labels = labels_of[value.name]
        listed = ", ".join(labels[:_MOST_LISTED]) + " and so on" * (len(labels) > _MOST_LISTED)
        notes.append(f"'{value.name}' is given as a tensor, not as dictionaries. Its columns are the classes {listed}.")
    return notes


def _labels(zip_map: onnx.NodeProto) -> list[str]:
    numbers = [str(number) for attribute in zip_map.attribute for number in attribute.ints]
    return numbers or [text.decode(errors="replace") for attribute in zip_map.attribute for text in attribute.strings]


def _holds_a_map(kind: onnx.TypeProto) -> bool:
    for container in ("sequence_type", "optional_type"):
        if kind.HasField(container):
            return _holds_a_map(getattr(kind, container).elem_type)
    return kind.HasField("map_type")
