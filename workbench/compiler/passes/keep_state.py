"""Keeping state in the arena: tied ports stop being ports, and a run ends by moving each new value into its place.

    y, h_next = f(x, h)    ->    y, t = f(x, h);  h = Loop t[i0]

Nothing writes the state before that, so a run in which an index was out of range leaves it as it was. Every target
gets this from the same loops, and has only to write zeros for a reset.
"""

from workbench.compiler.ir.expressions import Buffer, Expression, Load, call
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.program import Loop, Program
from workbench.compiler.ir.state import KeptState
from workbench.compiler.ir.tensor import view_of
from workbench.network.state import State, StateTensor


class Renewal(Loop):
    """It writes where the state lies, which it may also read."""


def keep_state(program: Program, state: State) -> None:
    """After all passes, since they take each buffer to be written once."""
    inputs, outputs = ({port.name: port for port in ports} for ports in (program.inputs, program.outputs))
    if not all(each.input in inputs and each.output in outputs for each in state.tensors):
        return  # It has blockers.
    held, renewed = [inputs[each.input].buffer for each in state.tensors], []
    for tensor, old in zip(state.tensors, held, strict=True):
        new = outputs[tensor.output]
        if new.shape != inputs[tensor.input].shape or new.elements or new.buffer.dtype != old.dtype:
            program.refusals.append((tensor.output, _misfit(tensor)))
            return
        renewed.append(written := Buffer(tensor.input, old.dtype, old.count))
        program.parts[written] = old, 0
        program.operations.append(Renewal((), (old.count,), written, _unless_failed(program, new.buffer, old)))
    program.inputs = [port for port in program.inputs if port.name not in state.names]
    program.outputs = [port for port in program.outputs if port.name not in state.names]
    program.state = KeptState(state, tuple(held), tuple(renewed))


def _unless_failed(program: Program, new: Buffer, old: Buffer) -> Expression:
    given, kept = (view_of(buffer, (old.count,)).element for buffer in (new, old))
    if program.status is None:
        return given
    return call("where", call("equal", Load(program.status, Index((0,))), 0), given, kept)


def _misfit(tensor: StateTensor) -> Exception:
    return ValueError(f"it does not come in the shape that '{tensor.input}' takes at the next step.")
