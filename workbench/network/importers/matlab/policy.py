"""An agent's whole policy as one network, which acts as the agent does when it is not exploring.

MATLAB computes some of a policy outside its network: it limits and normalizes the observations, and then picks the best
action, or takes the mean and limits it. Each of those becomes layers here. A DQN's network gives a score for each
action, for example, and the policy adds an ArgMax and a Gather of the action's value.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.base.limits import MADE_UP_VALUES
from workbench.network.declared_limits import DeclaredLimits, declare_limits
from workbench.network.importers.matlab.activation import Activation, Translation, lay_out, size_text
from workbench.network.importers.matlab.agents import AgentSpec, Channel, Continuous, Discrete, Limits, Unknown
from workbench.network.importers.matlab.layer_graph import SAVE_AGAIN, Layer, LayerGraph, Port, Unreadable
from workbench.network.importers.matlab.layers.inputs import declare_input, normalize
from workbench.network.importers.matlab.layers.placeholder import placeholder
from workbench.network.importers.matlab.translate import finish, translate

ACTION = "action"


def assemble_agent(name: str, graph: LayerGraph, agent: AgentSpec) -> ir.Model:
    net = Translation(name, stepwise=True)
    if agent.action is not None:
        net.tensor_name(ACTION)  # Reserved, since many networks have a layer of that name.
    inputs = {layer.name: declare_input(net, layer, graph) for layer in graph.inputs}
    with suppress(InputError):  # Limits that cannot be placed are no reason to refuse the network.
        for layer, (limits, description) in zip(_input_names(inputs, agent), agent.declared, strict=False):
            _declare(graph.layers[layer], inputs[layer], limits, description)
    # A critic that scores one action at a time is run on every action.
    searches = isinstance(agent.action, Discrete) and len(inputs) == agent.observations + 1
    if searches or any(channel.limits or channel.normalization != "none" for channel in agent.channels):
        names = _input_names(inputs, agent)
        if searches and isinstance(agent.action, Discrete):
            inputs = _with_every_action(net, inputs, names[-1], agent.action)
        for layer, channel in zip(names, agent.channels, strict=False):
            inputs[layer] = _observe(net, graph.layers[layer], inputs[layer], channel)

    match agent.action:
        case None:
            return finish(net, [(None, y.value) for y in translate(net, graph, inputs, graph.outputs)])
        case Continuous() as action if len(graph.outputs) <= 1 + (action.mean is not None):
            value = _continuous(net, translate(net, graph, inputs, [_mean_output(graph, action)])[0], action)
        case Discrete() as action if len(graph.outputs) == 1:
            value = _best(net, translate(net, graph, inputs, graph.outputs)[0], action, searches)
        case other:
            stand_in = Layer("action_choice", other.kind if isinstance(other, Unknown) else "rl.policy", {})
            outputs = translate(net, graph, inputs, graph.outputs)
            value = placeholder(net, stand_in, outputs, "how this kind of policy chooses is not read")["out"].value
    return finish(net, [(ACTION, value)])


def _input_names(inputs: dict[str, Activation], agent: AgentSpec) -> list[str]:
    """The input layer of each channel."""
    names = list(inputs)
    if agent.names and set(agent.names) <= set(names):
        return [*agent.names, *(name for name in names if name not in agent.names)]
    order = agent.order or list(range(len(names)))
    # No file has shown whether the order leads from channels to layers or back, so the sizes must decide it.
    readings = {tuple(order), tuple(np.argsort(order).tolist())} if len(order) == len(names) else set()
    fitting = [
        [names[at] for at in reading]
        for reading in readings
        if all(
            channel.size is None or inputs[names[at]].features in (None, channel.size)
            for at, channel in zip(reading, agent.channels, strict=False)
        )
    ]
    if len(fitting) != 1:
        raise InputError(
            f"The file does not tell which of the agent's observations goes to which of the inputs {', '.join(names)}.",
            "In MATLAB, save the network alone: net = getModel(getActor(agent)).",
        )
    return fitting[0]


def _declare(layer: Layer, x: Activation, limits: Limits, description: str) -> None:
    """A description that lists as many names as a vector has values, such as "x, dx", names them."""
    if x.features is None or x.features > MADE_UP_VALUES.most:
        return
    ends = []
    for array in (limits.lower, limits.upper):
        laid_out = np.full(1, np.inf) if array is None else lay_out(array.astype(float), x, layer, "limit")
        values = np.broadcast_to(laid_out, [extent or 1 for extent in x.extents]).ravel().tolist()
        ends.append([value if abs(value) < np.finfo(np.float32).max else None for value in values])
    names = [" ".join(name.split()) for name in description.split(",")]
    declare_limits(x.value, DeclaredLimits(low=ends[0], high=ends[1], names=names if x.flat and all(names) else ()))


def _observe(net: Translation, layer: Layer, x: Activation, channel: Channel) -> Activation:
    """The limits are in the environment's units, so they come before the normalization."""
    if channel.limits is not None:
        x = _limit(net, replace(layer, name=f"{layer.name}_limits"), x, channel.limits)
    normalizer = Layer(f"{layer.name}_normalization", "rl.normalizer.rlNormalizer", dict(channel.statistics))
    try:
        return normalize(net, normalizer, x, channel.normalization, channel.statistics)
    except Unreadable as reason:
        return x.holding(placeholder(net, normalizer, [x], str(reason))["out"].value)


def _limit(net: Translation, layer: Layer, x: Activation, limits: Limits) -> Activation:
    largest = np.finfo(np.float32).max
    ends = {
        end: np.clip(lay_out(array.astype(float), x, layer, f"{end} limit"), -largest, largest)
        for end, array in (("lower", limits.lower), ("upper", limits.upper))
        if array is not None and np.isfinite(array).any()
    }
    if any(np.isnan(array).any() for array in ends.values()):
        raise layer.error("has limits that are not numbers")
    if ends and all(array.min() == array.max() for array in ends.values()):
        bounds = [
            net.floats(f"{layer.name}.{end}", ends[end].min()) if end in ends else None for end in ("lower", "upper")
        ]
        return x.holding(net.append("Clip", layer.name, [x.value, *bounds[: 1 + ("upper" in ends)]]))
    for end, array in ends.items():
        name = f"{layer.name}.{end}"
        operands = [x.value, net.floats(f"{name}.limit", array)]
        x = x.holding(net.append("Max" if end == "lower" else "Min", name, operands))
    return x


def _mean_output(graph: LayerGraph, action: Continuous) -> Port:
    for at, port in enumerate(graph.outputs):
        if action.mean in (None, at, port.layer, "/".join(port)) or len(graph.outputs) == 1:
            return port
    raise InputError(f"The actor's mean, '{action.mean}', is none of its network's outputs.", SAVE_AGAIN)


def _continuous(net: Translation, y: Activation, action: Continuous) -> ir.Value:
    y = net.as_vector(y, "action_vector")
    if action.mean is not None:
        net.notes.append("The policy is stochastic. This is its most likely action, as when it does not explore.")
        # Up to R2021b one output holds the means and then the deviations.
        if y.features == 2 * action.size or y.features is None:
            ends = [
                net.integers(f"action_mean.{end}", [at]) for end, at in (("from", 0), ("to", action.size), ("axis", 1))
            ]
            y = Activation(net.append("Slice", "action_mean", [y.value, *ends]), (action.size,), True)
    if y.features not in (None, action.size):
        raise InputError(f"The actor gives {size_text(y.size)} values for an action of {action.size}.", SAVE_AGAIN)
    y = replace(y, size=(action.size,))
    if action.squashed:
        return _squash(net, y, action.limits)
    limited = _limit(net, Layer("action_limits", "", {}), y, action.limits)
    if limited is not y and not action.limited:
        net.notes.append("'action_limits' keeps the action within limits that this agent leaves to its environment.")
    return limited.value


def _squash(net: Translation, y: Activation, limits: Limits) -> ir.Value:
    """A SAC agent's tanh, stretched to the action's limits. It leaves an unbounded action alone."""
    layer = Layer("action_squash", "rl.distribution.rlContinuousGaussianDistributionTanhSquash", {})
    stored = [array for array in (limits.lower, limits.upper) if array is not None]
    if not any(np.isfinite(array).any() for array in stored):
        return y.value
    if len(stored) < 2 or not all(np.isfinite(array).all() for array in stored):
        layer.fields.update(LowerLimit=limits.lower, UpperLimit=limits.upper)
        return placeholder(net, layer, [y], "only some of the action's limits are finite")["out"].value
    lower, upper = (lay_out(array.astype(float), y, layer, "limit") for array in stored)
    value = net.append("Tanh", layer.name, [y.value])
    value = net.append("Mul", "action_scale", [value, net.floats("action_scale.by", (upper - lower) / 2)])
    value = net.append("Add", "action_shift", [value, net.floats("action_shift.by", (upper + lower) / 2)])
    # Rounding can carry a saturated action just past its limit.
    return _limit(net, Layer("action_limits", "", {}), y.holding(value), limits).value


def _with_every_action(
    net: Translation, inputs: dict[str, Activation], action_layer: str, action: Discrete
) -> dict[str, Activation]:
    """The batch once for each action, with the action's input turned into a constant."""
    count, width = action.elements.shape
    taken = inputs[action_layer]
    if taken.features != width or len(inputs) < 2:
        raise InputError(f"The critic's input '{action_layer}' does not fit actions of {width} values.", SAVE_AGAIN)
    net.graph.inputs.remove(taken.value)
    net.batch, repeated = None, {}
    for name, x in inputs.items():
        if name != action_layer:
            times = net.integers(f"{name}_per_action.times", [count, *[1] * len(x.extents)])
            repeated[name] = x.holding(net.append("Tile", f"{name}_per_action", [x.value, times]))
    batch = net.append("Shape", "every_action.batch", [net.graph.inputs[0]], end=1)
    shape = net.append("Concat", "every_action.size", [batch, net.integers("every_action.width", [width])], axis=0)
    value = net.append("Expand", "every_action.repeat", [net.floats("actions", action.elements[:, None]), shape])
    rows = Activation(net.reshape("every_action", value, [-1, width]), taken.size, True)
    return {**repeated, action_layer: rows if taken.flat else net.as_image(rows, "every_action", 2)}


def _best(net: Translation, scores: Activation, action: Discrete, searched: bool) -> ir.Value:
    count, width = action.elements.shape
    scores = net.as_vector(scores, "action_scores")
    if scores.features not in (None, 1 if searched else count):
        raise InputError(f"The agent gives {size_text(scores.size)} scores for {count} actions.", SAVE_AGAIN)
    value = net.reshape("action_scores", scores.value, [count, -1]) if searched else scores.value
    best = net.append("ArgMax", "action_choice", [value], axis=0 if searched else 1, keepdims=0)
    net.notes.append(f"The policy takes the best of {count} actions, as when it does not explore.")
    value = net.append("Gather", "action_value", [net.floats("action_value.elements", action.elements), best])
    value.shape = ir.Shape(["batch", width])
    return value
