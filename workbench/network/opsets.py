"""Operator sets: which one a network declares, what an operator means in it, and which one a layer needs."""

import onnx
import onnx_ir as ir

from workbench.network.graph import constant_of, nodes_with_functions, operand

OLDEST_RUNNABLE_OPSET = 7
RESIZE_OPSET = 11  # The first with today's Resize.
PER_CHANNEL_OPSET = 13  # The first in which QuantizeLinear takes a scale for each channel.
ATTRIBUTES_BEFORE_7 = ("consumed_inputs", "is_test", "broadcast", "output_sequence")
# Every runtime that we build for reads this far. ONNX's own helpers declare a newer set than any of them.
_WIDELY_READ_OPSET = 21


def schema_of(node: ir.Node, model: ir.Model) -> onnx.defs.OpSchema | None:
    """ONNX's description of a node's operator, or None if the network's operator set has no such one."""
    return schema_at(node, model.opset_imports.get(node.domain, 1))


def schema_at(node: ir.Node, opset: int) -> onnx.defs.OpSchema | None:
    try:
        schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
    except onnx.defs.SchemaError:
        return None
    return None if schema.deprecated else schema


def normalize_versions(model: ir.Model, opset: int | None = None) -> None:
    """Declare the lowest versions that give each operator the meaning that it has now, or has in `opset`."""
    nodes = nodes_with_functions(model)
    declarations = [model.opset_imports, *(function.opset_imports for function in model.functions.values())]
    for imports in declarations:
        if "ai.onnx" in imports:  # The standard domain has two spellings.
            imports[""] = imports.pop("ai.onnx")
    if (declared := opset or model.opset_imports.setdefault("", 1)) > _WIDELY_READ_OPSET:
        schemas = [schema_at(node, declared) for node in nodes if node.domain == ""]
        opset = max([_WIDELY_READ_OPSET, *(schema.since_version if schema else declared for schema in schemas)])
    for imports in declarations if opset else ():
        imports[""] = opset or declared
    for node in nodes:
        node.version = None
        model.opset_imports.setdefault(node.domain, 1)
    standard = onnx.helper.make_opsetid("", model.opset_imports[""])
    lowest = onnx.helper.find_min_ir_version_for([standard], ignore_unknown=True)
    # Version 8 brought local functions, which replacements use, and 10 their overloads.
    model.ir_version = max(8, lowest, min(model.ir_version, 10))


def opset_needed(node: ir.Node, model: ir.Model) -> tuple[int, str] | None:
    """The set that a layer has to be in for a runtime to take it, and why, if the network's is too old."""
    declared = model.opset_imports[""]
    if (function := model.functions.get(node.op_identifier())) is not None:
        return max(filter(None, (opset_needed(inner, model) for inner in function.all_nodes())), default=None)
    if node.domain:
        return None
    schema, runnable = schema_at(node, declared), schema_at(node, OLDEST_RUNNABLE_OPSET)
    if schema is None:
        later = (opset for opset in range(declared + 1, onnx.defs.onnx_opset_version()) if _is_valid_at(node, opset))
        if (first := next(later, None)) is None:
            return None
        return first, f"{node.op_type} came with opset {first}, but the file declares {declared}."
    if declared < OLDEST_RUNNABLE_OPSET and runnable and runnable.since_version > schema.since_version:
        reason = f"This form of {node.op_type} is from opset {declared}. Runtimes read 7 and later."
        return OLDEST_RUNNABLE_OPSET, reason
    if node.op_type == "BatchNormalization" and node.attributes.get_int("spatial", 1) == 0:
        return 9, "It has statistics for each element (spatial=0), which ONNX dropped in opset 9."
    if node.op_type in ("QuantizeLinear", "DequantizeLinear") and declared < PER_CHANNEL_OPSET:
        scales = constant_of(operand(node, 1))
        if "axis" in node.attributes or (scales is not None and scales.size > 1):
            return PER_CHANNEL_OPSET, f"A scale for each channel needs opset 13, but the file declares {declared}."
    return None


def _is_valid_at(node: ir.Node, opset: int) -> bool:
    schema = schema_at(node, opset)
    return schema is not None and set(node.attributes) <= set(schema.attributes)
