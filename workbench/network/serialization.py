"""Writing a network as ONNX."""

from pathlib import Path

import onnx_ir as ir

PROTOBUF_LIMIT = 2**31 - 2**24


def fits_one_message(model: ir.Model) -> bool:
    return sum(tensor.nbytes for tensor in weights_of(model)) <= PROTOBUF_LIMIT


def serialize(model: ir.Model) -> bytes:
    """The whole network, weights included, as one ONNX message."""
    model = model.clone()
    for value in (value for graph in model.graphs() for value in graph.initializers.values()):
        if isinstance(value.const_value, ir.ExternalTensor):
            value.const_value = ir.tensor(value.const_value.numpy().copy(), name=value.name)
    return ir.to_proto(model).SerializeToString()


def write_onnx(model: ir.Model, path: Path) -> None:
    """One file, or for a network over 2 GB one more for its weights."""
    if fits_one_message(model):
        path.write_bytes(serialize(model))
    else:
        ir.save(model.clone(), path, external_data=f"{path.name}.data")


def weights_of(model: ir.Model) -> list[ir.TensorProtocol]:
    values = (value for graph in model.graphs() for value in graph.initializers.values())
    return [value.const_value for value in values if value.const_value is not None]
