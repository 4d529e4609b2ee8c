"""Keeping state in the arena: tied ports stop being ports, and a run ends by moving each new value into its place.

    y, h_next = f(x, h)    ->    y, t = f(x, h);  h = Loop t[i0]

Nothing writes the state before that, so a run in which an index was out of range leaves it as it was. Every target
gets this from the same loops, and has only to write zeros for a reset. A cache that lowering has appended to needs no
such loop: the host counts its length, after a run that succeeds.
"""

from dataclasses import replace

from workbench.compiler.ir.expressions import Buffer, Expression, Load, call
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.program import Loop, Port, Program
from workbench.compiler.ir.state import Growth, KeptState
from workbench.compiler.ir.tensor import Tensor, view_of
from workbench.compiler.lower.caches import cache_view
from workbench.network.state import State, StateTensor


class Renewal(Loop):
    """It writes where the state lies, which it may also read."""


def keep_state(program: Program, state: State) -> None:
    """After all passes, since they take each buffer to be written once."""
    inputs, outputs = ({port.name: port for port in ports} for ports in (program.inputs, program.outputs))
    if not all(each.input in inputs for each in state.tensors) or (state.cache and not program.sizes):
        return  # It has blockers.
    held, renewed, growth = [inputs[each.input] for each in state.tensors], [], _growth(program, state)
    appends = {whole: part for part, (whole, _) in program.parts.items()}
    written = {buffer for operation in program.operations for buffer in operation.results}
    assert all(appends[x.buffer] in written for x in held if x.buffer in appends), "A pass has dropped an append."
    for tensor, old in zip(state.tensors, held, strict=True):
        shape, axis, new = list(old.shape), tensor.growing_axis, outputs.get(tensor.output)
        if growth and axis is not None:
            shape[axis] += growth.added
        if (part := appends.get(old.buffer)) and growth and state.cache:
            fits = part.count == old.buffer.count // state.cache.limit * growth.added
        elif new is None:
            return
        elif fits := new.shape == tuple(shape) and not new.elements and tensor.dtype == new.buffer.dtype.name:
            part = _renew(program, old, new, axis)
        if not fits or part is None:
            program.refusals.append((tensor.output, _misfit(tensor)))
            return
        renewed.append(part)
    if sizes := program.sizes:
        axes = (own for port, own in zip(program.inputs, sizes.axes, strict=True) if port.name not in state.names)
        program.sizes = replace(sizes, axes=tuple(axes), start_low=growth.sizes if growth else frozenset())
    program.inputs = [port for port in program.inputs if port.name not in state.names]
    program.outputs = [port for port in program.outputs if port.name not in state.names]
    program.state = KeptState(state, tuple(port.buffer for port in held), tuple(renewed), growth)


def _growth(program: Program, state: State) -> Growth | None:
    if (cache := state.cache) is None or program.sizes is None:
        return None
    ports = {port.name: (port, axes) for port, axes in zip(program.inputs, program.sizes.axes, strict=True)}
    name, axis = next((each.input, each.growing_axis) for each in state.tensors if each.growing_axis is not None)
    length = ports[name][1][axis]
    assert length is not None
    return Growth(length, ports[cache.input][0].shape[cache.axis] if cache.input else cache.growth)


def _renew(program: Program, old: Port, new: Port, axis: int | None) -> Buffer:
    """Gives the buffer that it writes."""
    given, kept = (view_of(buffer, (new.buffer.count,)) for buffer in (new.buffer, old.buffer))
    if axis is not None:
        given = view_of(new.buffer, new.shape).moved(axis, 0)
        kept = cache_view(old.buffer, new.shape, axis, new.buffer.dtype).moved(axis, 0)
    written = Buffer(old.name, old.buffer.dtype, new.buffer.count)
    program.parts[written] = old.buffer, 0
    program.operations.append(Renewal((), given.shape, written, _unless_failed(program, given, kept)))
    return written


def _unless_failed(program: Program, given: Tensor, kept: Tensor) -> Expression:
    if program.status is None:
        return given.element
    return call("where", call("equal", Load(program.status, Index((0,) * given.rank)), 0), given.element, kept.element)


def _misfit(tensor: StateTensor) -> Exception:
    return ValueError(f"it does not come in the shape that '{tensor.input}' takes at the next step.")
