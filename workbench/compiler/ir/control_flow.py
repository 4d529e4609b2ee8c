"""Operations that run other programs. A nested program sees only the operation's arguments, as its inputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from workbench.compiler.ir.operations import TensorOperation
from workbench.compiler.ir.program import Program
from workbench.compiler.ir.tensor import Tensor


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


@dataclass(frozen=True, eq=False)
class If(ControlFlow):
    """The outputs of one of two programs."""

    then: Program
    otherwise: Program


@dataclass(frozen=True, eq=False)
class While(ControlFlow):
    """Runs `body` while the condition holds, at most `limit` times.

    The body gives the next condition, and then the next values of its first arguments. The outputs are the last ones.
    """

    body: Program
    limit: int
