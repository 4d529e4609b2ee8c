"""LSTM, GRU and RNN.

The forms that PyTorch has run on its fused kernels, with the gates put in its order. Others run a step at a time:
peepholes, clipping, other activations, sequences of several lengths, and a GRU that resets before its product.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from workbench.training.module.layer import Layer, Operator, UnsupportedForm
from workbench.training.module.operators import elementwise

_Activation = Callable[[Tensor], Tensor]

_ACTIVATIONS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
_GATE_ORDER = {"LSTM": (0, 2, 3, 1), "GRU": (1, 0, 2), "RNN": (0,)}  # PyTorch's gates, by their places in ONNX.
_SPELLINGS = {op.lower(): op for op in elementwise.OPERATORS}
_WITH_ALPHA, _WITH_BETA = ("LeakyRelu", "ThresholdedRelu", "HardSigmoid", "Elu"), ("HardSigmoid",)


def _recurrent(
    layer: Layer,
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    lengths: list[int] | None = None,
    hidden: Tensor | None = None,
    cell: Tensor | None = None,
    peepholes: Tensor | None = None,
) -> tuple[Tensor, ...]:
    is_batch_first, directions = layer.get("layout", 0), len(weight)
    x = x.transpose(0, 1) if is_batch_first else x
    shape = directions, x.shape[1], recurrence.shape[2]
    states = [
        x.new_zeros(shape) if state is None else (state.transpose(0, 1) if is_batch_first else state).expand(shape)
        for state in ([hidden, cell] if layer.op == "LSTM" else [hidden])
    ]
    names = [_SPELLINGS.get(name.lower(), name) for name in layer.get("activations") or ()]
    names = names or _ACTIVATIONS[layer.op] * directions
    lengths = None if lengths is None or min(lengths) == len(x) else lengths
    if lengths is None and peepholes is None and _is_fused(layer, names, directions):
        y, states = _fused(layer, x, weight, recurrence, bias, states, names[0])
    else:
        bias = weight.new_zeros(directions, 2 * weight.shape[1]) if bias is None else bias
        y, states = _stepped(layer, x, weight, recurrence, bias, states, names, lengths, peepholes)
    if is_batch_first:
        return y.permute(2, 0, 1, 3), *[state.transpose(0, 1) for state in states]
    return y, *states


def _is_fused(layer: Layer, names: list[str], directions: int) -> bool:
    is_usual = names == _ACTIVATIONS[layer.op] * directions or (layer.op == "RNN" and names == ["Relu"] * directions)
    resets_late = layer.op != "GRU" or bool(layer.get("linear_before_reset"))
    return is_usual and resets_late and layer.get("clip") is None and not layer.get("input_forget")


def _fused(
    layer: Layer, x: Tensor, weight: Tensor, recurrence: Tensor, bias: Tensor | None, states: list[Tensor], name: str
) -> tuple[Tensor, list[Tensor]]:
    order, is_reversed = _GATE_ORDER[layer.op], layer.get("direction") == "reverse"
    parameters = []
    for direction in range(len(weight)):
        for part in (weight[direction], recurrence[direction], *(() if bias is None else bias[direction].chunk(2))):
            gates = part.chunk(len(order))
            parameters.append(torch.cat([gates[gate] for gate in order]))
    x = (x.flip(0) if is_reversed else x).to(weight.dtype)
    states = [state.to(weight.dtype).contiguous() for state in states]
    # cuDNN keeps what the backward pass needs only if it is told that it trains.
    settings = parameters, bias is not None, 1, 0.0, torch.is_grad_enabled(), len(weight) == 2, False
    # On the CPU, autocast's types reach kernels that only some processors have.
    with torch.autocast("cpu", enabled=False):
        if layer.op == "LSTM":
            y, *states = torch.lstm(x, states, *settings)
        else:
            kernel = torch.gru if layer.op == "GRU" else torch.rnn_relu if name == "Relu" else torch.rnn_tanh
            y, *states = kernel(x, states[0], *settings)
    y = y.flip(0) if is_reversed else y
    return torch.unflatten(y, 2, (len(weight), -1)).transpose(1, 2), states


def _activations(layer: Layer, names: list[str]) -> list[_Activation]:
    """Each that has parameters takes the next of the layer's."""
    alphas, betas = list(layer.get("activation_alpha", ())), list(layer.get("activation_beta", ()))

    def activation(name: str) -> _Activation:
        if name not in elementwise.OPERATORS:
            raise UnsupportedForm(f"the activation {name}")
        attributes = {"alpha": alphas.pop(0)} if name in _WITH_ALPHA and alphas else {}
        attributes |= {"beta": betas.pop(0)} if name in _WITH_BETA and betas else {}
        own = replace(layer, attributes=attributes)
        return lambda x: elementwise.OPERATORS[name](own, x)

    return [activation(name) for name in names]


def _stepped(
    layer: Layer,
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor,
    states: list[Tensor],
    names: list[str],
    lengths: list[int] | None,
    peepholes: Tensor | None,
) -> tuple[Tensor, list[Tensor]]:
    activations, count = _activations(layer, names), len(_ACTIVATIONS[layer.op])
    ends = None if lengths is None else torch.tensor(lengths, device=x.device).unsqueeze(1)
    results, finals = [], []
    for direction in range(len(weight)):
        input_bias, state_bias = bias[direction].chunk(2)
        projected = functional.linear(x, weight[direction], input_bias).unbind(0)
        state, outputs = [each[direction] for each in states], list(projected)
        own = activations[direction * count : (direction + 1) * count]
        peephole = None if peepholes is None else peepholes[direction]
        is_reversed = direction == 1 or layer.get("direction") == "reverse"
        for time in range(len(x) - 1, -1, -1) if is_reversed else range(len(x)):
            new = _step(layer, projected[time], recurrence[direction], state_bias, state, own, peephole)
            outputs[time] = new[0] if ends is None else torch.where(time < ends, new[0], 0)
            state = new if ends is None else [torch.where(time < ends, a, b) for a, b in zip(new, state, strict=True)]
        results.append(torch.stack(outputs))
        finals.append(state)
    return torch.stack(results, 1), [torch.stack(each) for each in zip(*finals, strict=True)]


def _step(
    layer: Layer,
    projected: Tensor,
    recurrence: Tensor,
    bias: Tensor,
    state: list[Tensor],
    activations: list[_Activation],
    peepholes: Tensor | None,
) -> list[Tensor]:
    def activated(index: int, x: Tensor) -> Tensor:
        limit = layer.get("clip")
        return activations[index](x if limit is None else x.clamp(-limit, limit))

    hidden, size = state[0], state[0].shape[1]
    if layer.op == "GRU":
        gates = projected[:, : 2 * size] + functional.linear(hidden, recurrence[: 2 * size], bias[: 2 * size])
        update, reset = activated(0, gates).chunk(2, 1)
        if layer.get("linear_before_reset"):
            recalled = reset * functional.linear(hidden, recurrence[2 * size :], bias[2 * size :])
        else:
            recalled = functional.linear(reset * hidden, recurrence[2 * size :], bias[2 * size :])
        return [(1 - update) * activated(1, projected[:, 2 * size :] + recalled) + update * hidden]
    gates = projected + functional.linear(hidden, recurrence, bias)
    if layer.op == "RNN":
        return [activated(0, gates)]
    entering, leaving, keeping, candidate = gates.chunk(4, 1)
    if peepholes is not None:
        entering, keeping = entering + peepholes[:size] * state[1], keeping + peepholes[2 * size :] * state[1]
    entering = activated(0, entering)
    keeping = 1 - entering if layer.get("input_forget") else activated(0, keeping)
    cell = keeping * state[1] + entering * activated(1, candidate)
    leaving = leaving if peepholes is None else leaving + peepholes[size : 2 * size] * cell
    return [activated(0, leaving) * activations[2](cell), cell]


OPERATORS: dict[str, Operator] = dict.fromkeys(_ACTIVATIONS, _recurrent)
