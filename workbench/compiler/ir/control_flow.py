"""Operations that run other programs. A nested program sees only the operation's arguments, as its inputs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from workbench.compiler.ir.operations import TensorOperation
from workbench.compiler.ir.program import Program
from workbench.compiler.ir.tensor import Tensor
from workbench.network.shapes.extents import largest


@dataclass(frozen=True, eq=False)
class ControlFlow(TensorOperation):
    condition: Tensor
    arguments: tuple[Tensor, ...]

    @property
    def programs(self) -> dict[str, Program]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Program)}

    @property
    def operands(self) -> dict[str, Tensor]:
        return super().operands | {f"argument{number}": x for number, x in enumerate(self.arguments)}

    def with_operands(self, change: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, condition=change(self.condition), arguments=tuple(map(change, self.arguments)))

    @property
    def flops(self) -> int:
        """Of the longer branch, or of one turn."""
        return max(sum(operation.flops for operation in each.operations) for each in self.programs.values())


@dataclass(frozen=True, eq=False)
class If(ControlFlow):
    """The outputs of one of two programs."""

    then: Program
    otherwise: Program


@dataclass(frozen=True, eq=False)
class While(ControlFlow):
    """Runs `body` while the condition holds, at most `limit` times.

    The body gives the next condition, the next values of its first arguments, and a row of each stacked output. The
    outputs are the last of those values, and then the stacks. Rows of turns that never ran hold no values.
    """

    body: Program
    limit: int
    # How many arguments follow the carried ones, of which each turn sees one row.
    scanned: int = 0
    stacked: int = 0

    @property
    def carried(self) -> int:
        return len(self.outputs) - self.stacked

    @property
    def flops(self) -> int:
        """One turn counts where their number depends on the data."""
        return super().flops * (1 if self.condition.constant is None else largest(self.limit))


def programs_in(program: Program) -> Iterator[Program]:
    """The program itself, after all those that are nested in it."""
    for operation in program.operations:
        for nested in operation.programs.values() if isinstance(operation, ControlFlow) else ():
            yield from programs_in(nested)
    yield program
