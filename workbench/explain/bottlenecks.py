"""Sentences on what limits an engine's steps, and on which of them use tensor cores."""

from collections.abc import Iterator, Sequence

from workbench.base.formatting import count, duration
from workbench.explain.phrases import layers_in, named, rate, share, steps_taking, total_ms
from workbench.explain.results import Reason, Roofline, Roofs, StepCost
from workbench.explain.roofline import roof_of
from workbench.precision.formats import FORMATS

# A step that takes over so many times its floor, and this share of the engine's time, is worth a look.
_FAR_FROM_FLOOR, _WORTH_A_LOOK = 4, 0.05
_ABOVE_ROOF = 1.1
_NOT_AT_ROOF = "So it is not the peak rate that sets this time, but how well the kernels use the device."


def limit_reasons(roofline: Roofline, *, is_gpu: bool) -> Iterator[Reason]:
    roofs, steps = roofline.roofs, roofline.steps
    whole = total_ms(steps)
    if roofs is None:
        yield _without_roofs(roofline, is_gpu)
        return
    groups = [[step for step in steps if step.limit == limit] for limit in ("arithmetic", "memory", "launches", None)]
    for group in sorted(filter(total_ms, groups), key=total_ms, reverse=True):
        yield Reason(topic="limits", text=_limited(group, whole, roofs, is_gpu), layers=layers_in(group))
    rated = [(step, step.floor_ms) for step in steps if step.floor_ms and step.ms and step.limit != "launches"]
    if far := [step for step, floor in rated if step.ms > max(_FAR_FROM_FLOOR * floor, _WORTH_A_LOOK * whole)]:
        cause = "is too small to fill the GPU, or " if is_gpu else ""
        text = (
            f"Far below the peak rates: {named(far)}, with {duration(total_ms(far))} where those would allow "
            f"{duration(sum(step.floor_ms or 0 for step in far))}. Such a step usually {cause}has a shape that suits "
            "its kernel badly."
        )
        yield Reason(topic="limits", text=text, layers=layers_in(far))
    above = [step for step, floor in rated if step.ms * _ABOVE_ROOF < floor]
    if cached := [step for step in above if step.limit == "memory"]:
        text = f"Above the peak bandwidth, so fed by a faster cache: {named(cached)}."
        yield Reason(topic="limits", text=text, layers=layers_in(cached))
    if saving := [step for step in above if step.limit == "arithmetic"]:
        cause = (
            "Winograd's method does fewer operations than a convolution's definition, which is what is counted"
            if any("winograd" in step.name.lower() for step in saving)
            else "The kernel does fewer operations than are counted, or the device can do more than its peak rate says"
        )
        text = f"Above the peak arithmetic rate: {named(saving)}. {cause}."
        yield Reason(topic="limits", text=text, layers=layers_in(saving))
    if roofs.was_busy:
        text = "The peak rates were measured on a busy machine, and may be too low. Explain again when it is idle."
        yield Reason(topic="limits", text=text)


def _without_roofs(roofline: Roofline, is_gpu: bool) -> Reason:
    slowest = sorted(roofline.steps, key=lambda step: -step.ms)[:3]
    fix = "Add it with `workbench gpus --add`." if is_gpu else "A CPU's are measured: explain the engine there."
    text = (
        f"The most time goes to {named(slowest)}: {share(total_ms(slowest), total_ms(roofline.steps))}. What limits "
        f"each step cannot be said, as the peak rates of the {roofline.device} are not known. {fix}"
    )
    return Reason(topic="limits", text=text, layers=layers_in(slowest))


def _limited(group: Sequence[StepCost], whole: float, roofs: Roofs, is_gpu: bool) -> str:
    ms, subject = total_ms(group), steps_taking(group, whole)
    if group[0].limit == "arithmetic":
        operations = sum(step.operations for step in group)
        roof = operations / sum(step.operations / roof_of(step, roofs) for step in group)
        speed = 1000 * operations / ms
        found = f"That work runs at {rate(speed)}, {_against(speed, roof)} the {roofs.origin} peak of {rate(roof)}."
        if speed * _FAR_FROM_FLOOR < roof:
            return f"Arithmetic is the nearest limit of {subject}. {found} {_NOT_AT_ROOF}"
        return f"Arithmetic limits {subject}. {found}"
    if group[0].limit == "memory":
        speed, roof = 1000 * sum(step.bytes for step in group) / ms, roofs.bytes_per_s
        found = (
            f"That data moves at {rate(speed, 'B/s')}, {_against(speed, roof)} the {roofs.origin} peak of "
            f"{rate(roof, 'B/s')}."
        )
        if speed * _FAR_FROM_FLOOR < roof:
            return f"Memory is the nearest limit of {subject}. {found} {_NOT_AT_ROOF}"
        return f"Memory limits {subject}. {found} Fewer bytes would help; faster arithmetic would not."
    if group[0].limit == "launches":
        start = "launch a kernel" if is_gpu else "start a step"
        return (
            f"Launches limit {subject}. At the peak rates, the work of each would take less than the "
            f"{duration(roofs.launch_ms, 2)} needed to {start}; they take {duration(ms / len(group), 2)} on average. "
            f"A larger batch would spread that cost{'; a larger GPU would not shorten it' * is_gpu}."
        )
    return f"The peak rates say nothing of {subject}. The work is not known, or is done on another device."


def _against(speed: float, roof: float) -> str:
    return "above" if speed > roof else f"{share(speed, roof)} of"


def tensor_core_reasons(roofline: Roofline) -> Iterator[Reason]:
    products = [step for step in roofline.steps if step.multiplies and step.tensor_cores]
    operations = sum(step.operations for step in products)

    def doing(group: Sequence[StepCost]) -> str:
        done = share(sum(step.operations for step in group), operations)
        return f"{count(len(group), 'step')} with {done} of the multiplications: {named(group)}"

    sure, likely, without = ([s for s in products if s.tensor_cores == use] for use in ("yes", "likely", "no"))
    is_exact = all(step.precision in FORMATS and FORMATS[step.precision].is_full for step in products)
    if sure:
        yield Reason(topic="tensor cores", text=f"Tensor cores run {doing(sure)}.", layers=layers_in(sure))
    if likely:
        text = (
            f"Tensor cores probably run {doing(likely)}. The precision allows it, but neither the runtime nor the "
            "measured rate proves it."
        )
        yield Reason(topic="tensor cores", text=text, layers=layers_in(likely))
    if without:
        cause = (
            f"The engine is in true {without[0].precision}. Build in tf32 or fp16 to use them."
            if is_exact
            else "That is usual for a layer that is depthwise, very small, or kept in fp32."
        )
        text = f"Tensor cores are not used in {doing(without)}. {cause}"
        yield Reason(topic="tensor cores", text=text, layers=layers_in(without))
