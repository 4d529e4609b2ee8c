"""Finding the outputs that look like an input's next value. They are only ever offered.

Two tensors of one type and shape are offered if the graph shows it, as an LSTM's first and last state or a cache and
the same with more joined to it. They are also offered if their names differ only in words of time, as `state` and
`stateN`, `h0` and `hn`, or `past_key_values.0.key` and `present.0.key`. `image_in` and `image_out` name no state.
"""

import re

import onnx_ir as ir

from workbench.network.graph import name_of, operand, shape_of
from workbench.network.state import Tie
from workbench.repair.state.axes import appending, misfit, source_of

_LATER = {"next", "new", "updated", "present"}
_TIMES = _LATER | {"in", "input", "out", "output", "n", "prev", "previous", "past", "old", "init", "initial", "final"}
_STATE_WORDS = re.compile(
    r"[hc]x?|(state|cache|cell|mem|memor|buffer|context|histor|key|value)(s|d|y|ies)?|hidden|kv|recurrent|rnn|lstm|gru"
)
_RESHAPING = ("Identity", "Reshape", "Squeeze", "Unsqueeze", "Transpose")
# By output of a recurrent layer, the operand that it continues.
_CONTINUED = {1: 5, 2: 6}


def suggested_ties(graph: ir.Graph) -> tuple[Tie, ...]:
    """Only where one output alone fits an input, and the network keeps an input of its own."""
    ties = []
    stems = {value: _words(name_of(value)) for value in (*graph.inputs, *graph.outputs)}
    for given in graph.inputs:
        fitting = [each for each in graph.outputs if source_of(each) is not given and not misfit(each, given)]
        found = [each for each in fitting if _continues(each, given)]
        found = found or [each for each in fitting if _is_named_after(stems[each], stems[given])]
        if len(found) == 1:
            ties.append(Tie(output=name_of(found[0]), input=name_of(given)))
    alone = [tie for tie in ties if sum(other.output == tie.output for other in ties) == 1]
    return tuple(alone) if len(alone) < len(graph.inputs) else ()


def _continues(output: ir.Value, given: ir.Value) -> bool:
    if (found := appending(output, given)) is not None:
        return found[0] > 0 and len(shape_of(given) or ()) > 2 and found[1].producer() is not None
    last = _before_reshaping(output)
    if (node := last.producer()) is None or node.op_type not in ("LSTM", "GRU", "RNN"):
        return False
    first = operand(node, _CONTINUED[index]) if (index := last.index() or 0) in _CONTINUED else None
    is_forward = node.attributes.get_string("direction", "forward") == "forward"
    return is_forward and first is not None and _before_reshaping(first) is given


def _before_reshaping(value: ir.Value) -> ir.Value:
    while (node := value.producer()) is not None and node.op_type in _RESHAPING and node.inputs[0] is not None:
        value = node.inputs[0]
    return value


def _words(name: str) -> list[str]:
    name = re.sub(r"(?i)(past|present)_key_values", r"\1", re.sub(r"(?i)^([hc])_?[0n]$", r"\1", name))
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _is_named_after(output: list[str], given: list[str]) -> bool:
    stem, other = ([word for word in words if word not in _TIMES] for words in (given, output))
    is_state = any(map(_STATE_WORDS.fullmatch, stem)) or not _LATER.isdisjoint(set(output) - set(given))
    return stem == other and is_state
