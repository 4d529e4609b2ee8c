"""Deciding whether a network's inputs may be cut into batches along their first axis.

That axis usually counts samples, but it may be time, as in a recurrent network, where cutting it would give wrong
results. Unless `propagation.py` shows that the rows stay apart, the network is marked as mixing them and runs whole.
"""

from contextlib import suppress

import onnx_ir as ir

from workbench.base.errors import WorkbenchError
from workbench.network.batch_axis.propagation import RULES, keeps_rows_apart
from workbench.network.graph import MIXES_ROWS, STATE, signature_of
from workbench.network.operators import is_runtime_operator
from workbench.network.opsets import schema_of
from workbench.network.passes.mark_sizes import mark_sizes
from workbench.network.ranges import range_of
from workbench.network.reference.evaluator import CannotEvaluate, Reference
from workbench.network.reference.synthetic_inputs import synthetic_inputs


def mark_sizes_and_rows(model: ir.Model) -> None:
    """A first axis with a range counts samples, as an open one does, unless its rows turn out to affect each other."""
    mark_sizes(model)
    mark_row_mixing(model)
    signature = signature_of(model)
    if not signature.is_batched and any(
        range_of(size) for tensor in signature.inputs for size in (tensor.shape or ())[:1]
    ):
        mark_sizes(model, has_batch=False)


def mark_row_mixing(model: ir.Model) -> None:
    """Note in the network whether its rows affect each other, so that its inputs are never split into batches."""
    if STATE not in model.metadata_props:  # Tying has marked rows that share their state.
        model.metadata_props.pop(MIXES_ROWS, None)
    batch = signature_of(model).fixed_batch
    with suppress(WorkbenchError):  # It has blockers, and is looked at again once they are mended.
        if batch != 1 and _is_known(model) and not keeps_rows_apart(model, batch) and _takes_several(model, batch):
            model.metadata_props[MIXES_ROWS] = "1"


def _is_known(model: ir.Model) -> bool:
    def is_known(node: ir.Node) -> bool:
        is_retired = not node.domain and node.op_type in RULES
        has_schema = is_runtime_operator(node) or schema_of(node, model) is not None
        return is_retired or has_schema or node.op_identifier() in model.functions

    return all(map(is_known, model.graph.all_nodes()))


def _takes_several(model: ir.Model, batch: int | None) -> bool:
    """A file can leave its batch open and have a size of 1 written into its layers. Each row is then a run."""
    reference, runs = Reference(model), []
    for size in () if batch else (2, 1):
        try:
            reference.run(synthetic_inputs(model, size))
        except CannotEvaluate:
            continue
        runs.append(size)
        break
    return runs != [1]
