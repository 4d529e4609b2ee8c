"""What an agent does around its network, as each release of the Reinforcement Learning Toolbox stores it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench.network.importers.matlab.matfile import (
    class_of,
    elements_of,
    first_of,
    follow,
    numbers_of,
    text_of,
    texts_of,
)
from workbench.network.tensors import Array

# From an actor or a critic to its network, newest release first.
_NETWORK = ("Model_.Network_", "Model_.Net", "Model.Net", "Model.DLTModelExternal", "adModelExternal")
_STATISTICS = ("Mean", "StandardDeviation", "Min", "Max")
# The other agents leave it to the environment to keep an action within its limits.
_LIMITING_AGENTS = ("rlDDPGAgent", "rlTD3Agent", "rlSACAgent")


@dataclass(frozen=True)
class Limits:
    """None where the file does not hold one."""

    lower: Array | None
    upper: Array | None


@dataclass(frozen=True)
class Channel:
    """An observation, or the action that a critic is given."""

    limits: Limits | None = None
    normalization: str = "none"
    statistics: dict[str, Array] = field(default_factory=dict)
    size: int | None = None


@dataclass(frozen=True)
class Continuous:
    size: int
    limits: Limits
    # Which of the network's outputs is the mean, by name or place; None if the policy is deterministic.
    mean: str | int | None = None
    squashed: bool = False
    # Whether MATLAB itself is known to apply the limits.
    limited: bool = True


@dataclass(frozen=True)
class Discrete:
    # One row for each possible action.
    elements: Array


@dataclass(frozen=True)
class Unknown:
    kind: str


Action = Continuous | Discrete | Unknown


@dataclass(frozen=True)
class AgentSpec:
    """Observations come first among the channels. The file gives either their input layers' names, or an order."""

    channels: list[Channel]
    observations: int
    names: list[str]
    order: list[int]
    # None for a critic, whose outputs are left as they are.
    action: Action | None
    # For each observation: the limits that the environment declares, and its description.
    declared: list[tuple[Limits, str]] = field(default_factory=list)


def network_of(approximator: Any) -> Any:
    """The network in an actor or a critic; None if it has a table or a basis function instead."""
    return first_of(approximator, *_NETWORK)


def is_actor(approximator: Any) -> bool:
    """In 2019 one class served for both. A critic takes the action at an input layer, or has none."""
    if not class_of(approximator).endswith("rlLayerRepresentation"):
        return "Actor" in class_of(approximator)
    actions = texts_of(follow(approximator, "ActionNames"))
    layers = elements_of(follow(network_of(approximator), "Layers"))
    inputs = [text_of(follow(layer, "Name")) for layer in layers if class_of(layer).endswith("InputLayer")]
    return bool(actions) and not set(actions) & set(inputs)


def of_approximator(approximator: Any, agent_class: str, *, acts: bool) -> AgentSpec:
    observations = elements_of(first_of(approximator, "ObservationInfo", "ObservationInfo_"))
    normalizers = elements_of(follow(approximator, "Normalizer_"))
    clippings = elements_of(follow(approximator, "InputLimitData_"))
    channels = []
    for at in range(max(len(normalizers), len(clippings))):
        normalizer, clipping = _at(normalizers, at), _at(clippings, at)
        clips = (enabled := numbers_of(follow(clipping, "EnableInputClipping"))) is not None and enabled.any()
        channels.append(
            Channel(
                _limits(clipping) if clips else None,
                text_of(follow(normalizer, "Normalization_")) or "none",
                _statistics({name: follow(normalizer, f"NormData_.{name}") for name in _STATISTICS}),
                _size(follow(normalizer, "Dimension")),
            )
        )
    names = texts_of(first_of(approximator, "ModelInputMap.Observation", "Model.ObservationNames", "ObservationNames"))
    order = _order(first_of(approximator, "Model_.InputOrder_", "InputOrder_"))
    action = _action(approximator, agent_class.rpartition(".")[2]) if acts else None
    declared = [(_limits(each), text_of(follow(each, "Description"))) for each in observations]
    return AgentSpec(channels, len(observations), names, order, action, declared)


def _action(approximator: Any, agent: str) -> Action:
    specifications = elements_of(first_of(approximator, "ActionInfo", "ActionInfo_"))
    if len(specifications) != 1:
        return Unknown(class_of(approximator))
    specification = specifications[0]
    if (elements := _elements(first_of(specification, "Elements_", "Elements"))) is not None:
        return Discrete(elements)
    size = _size(follow(specification, "Dimension"))
    if size is None or not class_of(specification).endswith("rlNumericSpec"):
        return Unknown(class_of(specification))
    mean: str | int | None = None
    if any(word in class_of(approximator) for word in ("Gaussian", "Stochastic")):
        order = _order(first_of(approximator, "Model_.OutputOrder_", "OutputOrder_"))
        mean = text_of(follow(approximator, "ModelOutputMap.Mean")) or (order[0] if order else 0)
    elif agent in ("rlPGAgent", "rlACAgent", "rlPPOAgent"):
        mean = 0
    squashed = agent == "rlSACAgent" or "TanhSquash" in class_of(follow(approximator, "Distribution"))
    return Continuous(size, _limits(specification), mean, squashed, mean is None or agent in _LIMITING_AGENTS)


def of_policy_data(policy: Any, model: Any) -> AgentSpec:
    """From the structs that generatePolicyFunction and generatePolicyBlock save."""

    def member(path: str, at: int = 0) -> Any:
        return _at(elements_of(follow(policy, path)), at)

    channels = [
        Channel(
            Limits(numbers_of(member("ObservationLowerLimits", at)), numbers_of(member("ObservationUpperLimits", at))),
            text_of(member("Normalizer.Normalization", at)) or "none",
            _statistics({name: member(f"Normalizer.{name}", at) for name in _STATISTICS}),
            _size(dimensions),
        )
        for at, dimensions in enumerate(elements_of(follow(policy, "ObsDimensions")))
    ]
    kind, size = text_of(follow(policy, "PolicyType")), _size(member("ActDimensions"))
    limits = Limits(numbers_of(member("LowerLimits")), numbers_of(member("UpperLimits")))
    action: Action = Unknown(kind or "policyData")
    if size and kind == "CONTINUOUS_DETERMINISTIC":
        action = Continuous(size, limits)
    elif size and kind == "CONTINUOUS_GAUSSIAN":
        action = Continuous(size, limits, mean=(_order(follow(model, "OutputOrder")) or [0])[0])
    declared = [(channel.limits or Limits(None, None), "") for channel in channels]
    return AgentSpec(channels, len(channels), [], _order(follow(model, "InputOrder")), action, declared)


def _at(items: list[Any], at: int) -> Any:
    return items[at] if at < len(items) else None


def _limits(holder: Any) -> Limits:
    return Limits(*(numbers_of(first_of(holder, f"{end}Limit_", f"{end}Limit")) for end in ("Lower", "Upper")))


def _statistics(stored: dict[str, Any]) -> dict[str, Array]:
    return {name: array for name, item in stored.items() if (array := numbers_of(item)) is not None}


def _size(dimensions: Any) -> int | None:
    stored = numbers_of(dimensions)
    return int(stored.prod()) if stored is not None and ((stored >= 1) & (stored < 2**31)).all() else None


def _order(stored: Any) -> list[int]:
    """A permutation counted from zero; empty if it is none."""
    numbers = numbers_of(stored)
    if numbers is None or sorted(numbers.flat) != list(range(1, numbers.size + 1)):
        return []
    return [int(number) - 1 for number in numbers.flat]


def _elements(stored: Any) -> Array | None:
    """A numeric vector of scalar actions, or a cell of arrays."""
    if (numbers := numbers_of(stored)) is not None:
        return numbers.reshape(-1, 1)
    members = [numbers_of(member) for member in elements_of(stored)]
    rows = [member.ravel(order="F") for member in members if member is not None]
    return np.stack(rows) if len(rows) == len(members) and len({row.size for row in rows}) == 1 else None
