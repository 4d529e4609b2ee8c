"""The roofline model: whether arithmetic, memory or its launch limits each timed step of an engine.

A step can be no faster than its operations at the device's peak rate, its bytes at the peak bandwidth, or one launch.
The longest of the three is its floor and names its limit. With 2 GFLOP and 10 MB, at 100 TFLOP/s and 1 TB/s, that is
20 µs, set by arithmetic. A step whose work is unknown, or that a GPU's engine runs on the CPU, gets no limit.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import log

from workbench.explain.matching import owners_of, seems_added_view, seems_to_convert
from workbench.explain.results import Limit, Roofline, Roofs, StepCost, TensorCores
from workbench.explain.workload import Workload, value_bytes
from workbench.measure.results import NEAR_ENOUGH, LayerProfile
from workbench.precision.formats import QUANTIZED
from workbench.targets.spec import EngineLayer

# The most that a GPU does without tensor cores, over its fp32 rate: with packed halves, or dot products of bytes.
_PLAIN_OVER_FP32 = {"tf32": 1, "fp16": 4, "bf16": 2, "int8": 4, "fp8": 4}
# Of the shortest step.
_MOST_OVERHEAD = 0.9


def roofline_of(
    profile: LayerProfile, workload: Workload, batch: int, roofs: Roofs | None, *, is_gpu: bool
) -> Roofline:
    """What a runtime says of a step's work is taken as it is. The rest is counted from the nodes that it does."""
    steps = _timed_steps(profile)
    counter, overhead = _Counter(workload, batch, steps), _overhead_ms(profile, steps)
    costs = [counter.cost(index).changed(ms=max((step.ms or 0) - overhead, 0)) for index, step in enumerate(steps)]
    if roofs:
        roofs = _effective(roofs, profile, counter.working_set_bytes)
    for index, step in enumerate(steps):
        if is_gpu and not step.on_cpu:
            costs[index] = costs[index].changed(tensor_cores=_tensor_cores(step, costs[index], roofs))
        if roofs and not step.on_cpu and counter.knows(index):
            costs[index] = _with_limit(costs[index], roofs)
    return Roofline(device=profile.device, roofs=roofs, steps=costs, overhead_ms=overhead)


def _timed_steps(profile: LayerProfile) -> list[EngineLayer]:
    """One that has work and took no time was done by the next, whose figures include it."""
    steps, carried = [], tuple[str, ...]()
    for step in (step for step in profile.layers if step.ms is not None):
        if step.operations and not step.ms:
            carried += step.layers
        else:
            steps.append(step.changed(layers=step.layers + carried))
            carried = ()
    return steps


def _overhead_ms(profile: LayerProfile, steps: Sequence[EngineLayer]) -> float:
    """A profiler adds about the same to each step, which would make the many small ones look costly."""
    times = [step.ms for step in steps if step.ms]
    if not times or profile.layers_ms <= (1 + NEAR_ENOUGH) * profile.engine_ms:
        return 0
    return min((profile.layers_ms - profile.engine_ms) / len(times), _MOST_OVERHEAD * min(times))


def _effective(roofs: Roofs, profile: LayerProfile, working_set_bytes: int) -> Roofs:
    """No launch took longer than the shortest step, and an engine that a cache holds is fed at that cache's rate."""
    rates = roofs.bytes_per_s_by_size
    nearest = min(rates, key=lambda size: abs(log(size / max(working_set_bytes, 1))), default=0)
    return roofs.changed(
        launch_ms=min([roofs.launch_ms, *(step.ms for step in profile.layers if step.ms)]),
        bytes_per_s=rates.get(nearest, roofs.bytes_per_s),
    )


def roof_of(step: StepCost, roofs: Roofs) -> float:
    """Only products gain from a narrow type."""
    rates = roofs.operations_per_s
    if step.multiplies and step.tensor_cores != "no" and step.precision in rates:
        return rates[step.precision]
    return rates.get("fp64", rates["fp32"]) if step.precision == "fp64" else rates["fp32"]


class _Counter:
    def __init__(self, workload: Workload, batch: int, steps: Sequence[EngineLayer]) -> None:
        self._workload, self._scale, self._steps = workload, batch / workload.batch, steps
        self._owners = owners_of(workload, steps)
        self._groups: dict[int, list[int]] = defaultdict(list)
        for node, owner in sorted(self._owners.items()):
            self._groups[owner].append(node)
        # The layers that generated code makes several steps of.
        self._unrolled = {layer for node in workload.nodes if node.time_steps > 1 for layer in node.layers}
        self._split = self._unrolled | {
            layer for node in workload.nodes if node.kind in ("rows", "window", "unknown") for layer in node.layers
        }

    @property
    def working_set_bytes(self) -> int:
        """All the weights pass in each run, and the tensors of one step at a time."""
        steps = range(len(self._steps))
        return sum(map(self._weight_bytes, steps)) + max(map(self._tensor_bytes, steps), default=0)

    def knows(self, index: int) -> bool:
        step, kinds = self._steps[index], self._kinds(index)
        if step.operations is not None or seems_added_view(step):
            return True
        return "unknown" not in kinds and (bool(kinds) or (self._converts(index) and step.tensor_bytes is not None))

    def cost(self, index: int) -> StepCost:
        step = self._steps[index]
        # A step is called after its first layer, which should be the one that does the work.
        nodes = [self._workload.nodes[number] for number in self._groups[index]]
        nodes.sort(key=lambda node: -node.operations if node.kind == "product" else 1)
        operations, weights = step.operations, self._weight_bytes(index)
        if operations is None:
            operations = round(self._scale * sum(node.operations for node in nodes))
        return StepCost(
            name=step.name,
            layers=tuple(dict.fromkeys([*(layer for node in nodes for layer in node.layers), *step.layers])),
            precision=step.precision,
            operations=operations,
            bytes=weights + self._tensor_bytes(index),
            ms=step.ms or 0,
            multiplies="product" in self._kinds(index) or (weights > 0 and not self._unrolled.isdisjoint(step.layers)),
            converts=self._converts(index),
        )

    def _kinds(self, index: int) -> set[str]:
        return {self._workload.nodes[number].kind for number in self._groups[index]}

    def _converts(self, index: int) -> bool:
        step, kinds = self._steps[index], self._kinds(index)
        if seems_to_convert(step):
            return kinds <= {"view", "move"}
        # It names layers whose work other steps do.
        return not kinds and bool(step.layers) and self._split.isdisjoint(step.layers)

    def _weight_bytes(self, index: int) -> int:
        step, values = self._steps[index], sum(self._workload.nodes[number].weights for number in self._groups[index])
        return values * value_bytes(step.precision) if step.weight_bytes is None else step.weight_bytes

    def _tensor_bytes(self, index: int) -> int:
        step, workload, size = self._steps[index], self._workload, value_bytes(self._steps[index].precision)
        is_view = self._kinds(index) == {"view"} or seems_added_view(step)
        if step.operations is None and is_view and not seems_to_convert(step):
            return 0
        if step.tensor_bytes is not None:
            return step.tensor_bytes

        def written_size(tensor: int) -> int:
            """An int8 step gives floats to the steps that take them."""
            readers = (self._owners[node] for node in workload.readers.get(tensor, ()) if node in self._owners)
            wanted = (value_bytes(self._steps[reader].precision) for reader in readers)
            return max(wanted, default=value_bytes("fp32")) if step.precision in QUANTIZED else size

        reads, writes = workload.crossing(self._groups[index])
        moved = sum(workload.sizes[t] * size for t in reads) + sum(workload.sizes[t] * written_size(t) for t in writes)
        return round(self._scale * moved)


def _tensor_cores(step: EngineLayer, cost: StepCost, roofs: Roofs | None) -> TensorCores:
    if step.tensor_cores is not None:
        return "yes" if step.tensor_cores else "no"
    if not cost.multiplies or step.precision not in _PLAIN_OVER_FP32:
        return "no"
    plain = _PLAIN_OVER_FP32[step.precision] * roofs.operations_per_s["fp32"] if roofs else float("inf")
    return "yes" if cost.operations_per_s > plain else "likely"


def _with_limit(step: StepCost, roofs: Roofs) -> StepCost:
    floors: dict[Limit, float] = {
        "arithmetic": 1000 * step.operations / roof_of(step, roofs),
        "memory": 1000 * step.bytes / roofs.bytes_per_s,
        "launches": roofs.launch_ms,
    }
    limit = max(floors, key=floors.__getitem__)
    # One that beats the memory roof was fed by a faster cache. If it is near the other roof, that is what holds it.
    if limit == "memory" and step.ms < min(floors["memory"], 2 * floors["arithmetic"]):
        limit = "arithmetic"
    return step.changed(limit=limit, floor_ms=floors[limit])
