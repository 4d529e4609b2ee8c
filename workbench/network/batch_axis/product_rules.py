"""Batch-axis rules for matrix products, and for the layers that are made of them. `rule.py` explains rules."""

from workbench.network.batch_axis.rule import BatchAxis, Layer, Rule, require
from workbench.network.graph import operand


def _product(second: int) -> Rule:
    """A matrix product whose right factor is the operand at `second`."""

    def rule(layer: Layer) -> BatchAxis:
        left, right, ranks = layer.rows[0], layer.rows[second], (layer.rank(), layer.rank(second))
        require(not (left and left.axis == ranks[0] - 1) and not (right and right.axis == max(ranks[1] - 2, 0)))
        require(not any(own for index, own in enumerate(layer.rows) if index not in (0, second)))
        if left and not right and ranks[1] == 1:
            return left
        if right and not left and ranks[0] == 1:
            return right.at(min(right.axis, ranks[1] - 2))
        if left and not right and left.axis == ranks[0] - 2:
            return left.at(max(ranks) - 2)
        if right and not left and right.axis == ranks[1] - 1:
            return right.at(max(ranks) - 1)
        rows = layer.broadcast((0, second))
        require(rows.axis < max(ranks) - 2)
        return rows

    return rule


def _gemm(layer: Layer) -> BatchAxis:
    left, right, *bias = layer.rows
    flags = [layer.node.attributes.get_int(name, 0) for name in ("transA", "transB")]
    require(not (left and left.axis != flags[0]) and not (right and right.axis == flags[1]))
    found = {own.at(axis) for axis, own in enumerate((left, right)) if own}
    found |= {own.at(own.axis + 2 - layer.rank(2)) for own in bias if own}
    require(len(found) == 1 and (left or right))
    (rows,) = found
    if (added := operand(layer.node, 2)) is not None and not any(bias):
        layer.check_shared(added, rows.at(rows.axis + layer.rank(2) - 2))
    return rows


def _einsum(layer: Layer) -> BatchAxis:
    given, arrow, result = layer.node.attributes.get_string("equation", "").replace(" ", "").partition("->")
    terms = given.split(",")
    require(len(terms) == len(layer.rows))
    if not arrow:
        result = "..." * ("..." in given) + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    # Digits name the axes of an ellipsis, counted from its end.
    widths = [layer.rank(index) - len(term) + 3 if "..." in term else 0 for index, term in enumerate(terms)]
    terms = [term.replace("...", "9876543210"[10 - width :]) for term, width in zip(terms, widths, strict=True)]
    result = result.replace("...", "9876543210"[10 - max(widths) :])
    found = {(term[own.axis], own.inner) for term, own in zip(terms, layer.rows, strict=True) if own}
    require(len(found) == 1)
    ((label, inner),) = found
    require(label in result and all(term.count(label) <= 1 for term in terms))
    for term, own, value in zip(terms, layer.rows, layer.node.inputs, strict=True):
        if not own and label in term and value is not None:
            layer.check_shared(value, BatchAxis(term.index(label), inner))
    return BatchAxis(result.index(label), inner)


def _recurrent(layer: Layer) -> list[BatchAxis | None]:
    batch = 0 if layer.node.attributes.get_int("layout", 0) else 1
    rows = layer.joined({0: 0, 4: batch, 5: 0, 6: 0})
    require(rows.axis == batch and layer.rows[0])
    return [rows.at(2 * batch), rows, rows]


def _attention(layer: Layer) -> BatchAxis:
    require(not any(layer.node.inputs[4:]))
    mask = {3: 4 - layer.rank(3)} if operand(layer.node, 3) is not None else {}
    rows = layer.joined({0: 0, 1: 0, 2: 0, **mask})
    require(rows.axis == 0)
    return rows


def _rotary_embedding(layer: Layer) -> BatchAxis:
    rows = layer.joined({0: 0, 3: 0} if operand(layer.node, 3) is not None else {0: 0, 1: 0, 2: 0})
    require(rows.axis == 0)
    return rows


RULES: dict[str, Rule] = {
    **dict.fromkeys(("LSTM", "GRU", "RNN"), _recurrent),
    **dict.fromkeys(("MatMul", "MatMulInteger"), _product(1)),
    "Attention": _attention,
    "Einsum": _einsum,
    "Gemm": _gemm,
    "QLinearMatMul": _product(3),
    "RotaryEmbedding": _rotary_embedding,
}
