"""If and While as C. Each is one step of the network, whose function calls the steps of its nested programs.

Nested steps are numbered after the network's own, and threads share them like any other. Their tensors lie in a stretch
of the arena that belongs to the outer step. A nested program reads its arguments where they lie, and a branch writes
its results in place. A loop copies what it carries after each turn, since the next turn reads the old values.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from workbench.compiler.ir.control_flow import ControlFlow, If, While
from workbench.compiler.ir.expressions import UINT8, Buffer
from workbench.compiler.ir.program import Operation, Program
from workbench.compiler.passes.plan_memory import plan_arena, round_up
from workbench.network.shapes.extents import is_open, largest
from workbench.targets.c.functions import KernelCall
from workbench.targets.c.instructions import ALIGNMENT


@dataclass(frozen=True, eq=False)
class ControlCall(Operation):
    source: ControlFlow
    # The steps of each nested program.
    bodies: tuple[list["Step"], ...]
    scratch: Buffer
    # Each nested tensor lies either in the scratch, or where an outer one does.
    offsets: dict[Buffer, int]
    aliases: dict[Buffer, Buffer]
    parts = 1

    @property
    def title(self) -> str:
        return "Branch" if isinstance(self.source, If) else "Repeated steps"

    @property
    def layers(self) -> tuple[str, ...]:
        return self.source.layers

    @property
    def precision(self) -> str:
        steps = [step for body in self.bodies for step in body]
        return max(steps, key=lambda step: step.flops).precision if steps else "fp32"

    @property
    def flops(self) -> int:
        return self.source.flops

    @property
    def writes(self) -> Buffer:
        return self.source.writes

    @property
    def results(self) -> tuple[Buffer, ...]:
        return self.source.results

    @property
    def reads(self) -> tuple[Buffer, ...]:
        weights = (x for body in self.bodies for step in body for x in step.reads if x.data is not None)
        return tuple(dict.fromkeys((*self.source.reads, self.scratch, *weights)))

    def bytes_of(self, buffer: Buffer) -> int:
        return 0 if buffer is self.scratch else buffer.size_bytes


Step = KernelCall | ControlCall


def control_call(operation: ControlFlow, step_of: Callable[[Operation], Step]) -> ControlCall:
    arguments, outputs = [x.buffer for x in operation.arguments], list(operation.results)
    bodies, offsets, aliases, size = [], dict[Buffer, int](), dict[Buffer, Buffer](), 1
    for nested in operation.programs.values():
        bodies.append(steps := [step_of(each) for each in nested.operations])
        inputs, results = ([port.buffer for port in side] for side in (nested.inputs, nested.outputs))
        aliases |= zip(inputs, arguments, strict=True)
        own: list[Buffer] = []
        if isinstance(operation, While):
            aliases |= zip(inputs[: operation.carried], outputs, strict=False)
            own = [*inputs[operation.carried :][: operation.scanned], *results]
        else:
            aliases |= zip(results, outputs, strict=True)
        arena = plan_arena(Program(nested.inputs, nested.outputs, [*steps], nested.parts), ALIGNMENT, with_ports=False)
        offsets, end = offsets | arena.offsets, arena.size_bytes
        for buffer in own:
            aliases.pop(buffer, None)
            offsets[buffer], end = end, end + round_up(buffer.size_bytes, ALIGNMENT)
        size = max(size, end)
    return ControlCall(operation, tuple(bodies), Buffer("scratch", UINT8, size), offsets, aliases)


def nested_steps(steps: list[Step]) -> Iterator[Step]:
    """The steps inside these. Those of one program stay together, and follow the step that holds them."""
    for body in (body for step in steps if isinstance(step, ControlCall) for body in step.bodies):
        yield from body
        yield from nested_steps(body)


def control_lines(
    call: ControlCall, pointer: Callable[[Buffer], str], run: Callable[[list[Step]], list[str]]
) -> list[str]:
    """The statements of its function. `run` gives those that run some steps."""
    operation = call.source
    known = operation.condition.constant
    condition = f"*{pointer(operation.condition.buffer)}" if known is None else str(int(known.all()))
    bodies = [[f"  {line}" for line in run(body)] for body in call.bodies]
    if not isinstance(operation, While):
        return [f"if ({condition}) {{", *bodies[0], "} else {", *bodies[1], "}"]

    def copy(into: Buffer, source: Buffer) -> str:
        """The larger of the two has a row for each turn."""
        count = min(into.count, source.count, key=largest)
        size = count * into.dtype.itemsize
        places = (f"{pointer(x)}{f' + turn * {count}' * (x.count != count)}" for x in (into, source))
        return f"memcpy({', '.join(places)}, {f'(size_t){size}' if is_open(size) else f'{size}u'});"

    arguments, count = [x.buffer for x in operation.arguments], operation.carried
    rows = zip(operation.body.inputs[count:][: operation.scanned], arguments[count:], strict=False)
    goes_on, *results = (port.buffer for port in operation.body.outputs)
    return [
        f"int goes_on = {condition};",
        *(copy(output, first) for output, first in zip(operation.results[:count], arguments, strict=False)),
        f"for (size_t turn = 0; goes_on && turn < {'(size_t)' * is_open(operation.limit)}{operation.limit}; ++turn) {{",
        *(f"  {copy(port.buffer, whole)}" for port, whole in rows),
        *bodies[0],
        *(f"  {copy(output, result)}" for output, result in zip(operation.results, results, strict=True)),
        f"  goes_on = *{pointer(goes_on)};",
        "}",
    ]
