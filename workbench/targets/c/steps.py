"""What a step is called where the user sees it, and what it costs."""

from workbench.compiler.ir.expressions import FLOAT32, FLOAT64, INT64, Apply, kind_of, walk
from workbench.compiler.ir.program import Loop, Step
from workbench.compiler.report import loop_operations
from workbench.compiler.work import work_of
from workbench.targets.c.packing import KernelCall
from workbench.targets.c.plans import Form

_PRECISIONS = {FLOAT64: "fp64", FLOAT32: "fp32", INT64: "integer"}


def precision_of(step: Step) -> str:
    if isinstance(step, KernelCall):
        return "fp32" if step.plan.form == Form.FLOATS else "int8"
    assert isinstance(step, Loop)
    kinds = {
        kind_of(part)
        for whole in (step.element, *([step.reduction.term] if step.reduction else []))
        for part in walk(whole)
    }
    return next(name for kind, name in _PRECISIONS.items() if kind in kinds)


def cost_of(step: Step) -> dict[str, int]:
    if isinstance(step, Loop):
        return work_of([step], loop_operations(step))
    assert isinstance(step, KernelCall)
    return work_of([step], 2 * step.convolution.geometry.products, [step.scratch] if step.scratch else [])


def kernel_of(step: Step, uses_vectors: bool) -> str:
    if isinstance(step, Loop):
        if step.reduction is None and not any(isinstance(part, Apply) for part in walk(step.element)):
            return "Rearrangement"
        return f"{'Vector' if uses_vectors else 'Scalar'} {'reduction' if step.reduction else 'loop'}"
    assert isinstance(step, KernelCall)
    g, plan = step.convolution.geometry, step.plan
    if plan.kernel == "winograd":
        return "Winograd, tiles of {}×{}".format(*plan.tile)
    if plan.kernel == "matvec":
        return "Matrix-vector"
    if plan.kernel == "direct" and (g.kernel, g.stride, g.groups) == ((1, 1), (1, 1), 1):
        return "Matrix product"
    return "{} {}×{}".format(plan.kernel.capitalize(), *g.kernel) + f", stride {max(g.stride)}" * (max(g.stride) > 1)
