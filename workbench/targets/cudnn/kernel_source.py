"""The kernels that a program's launches need. The time steps of a recurrent layer share theirs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from workbench.compiler.ir.expressions import Buffer, rebased
from workbench.compiler.ir.program import Loop, Operation
from workbench.compiler.render.cuda import CUDA
from workbench.compiler.render.gpu_expressions import Prefetch
from workbench.compiler.render.gpu_loops import ThreadBody, render_gpu_loop
from workbench.compiler.schedule.gpu import WIDEST_VECTOR, ThreadMapping
from workbench.network.shapes.extents import is_open
from workbench.targets.cudnn import norm
from workbench.targets.cudnn.launches import Launch
from workbench.targets.cudnn.norm import RowNorm
from workbench.targets.cudnn.ranges import with_sizes
from workbench.targets.cudnn.selection import BlockKernel

# A kernel's parameters take up to 4 KB.
_MOST_PLACES = 480
# The registers of a block and the most of one thread, and those that are left for a loop's own work.
_BLOCK_REGISTERS, _THREAD_REGISTERS, _WORKING_REGISTERS = 2**16, 224, 64


@dataclass(frozen=True)
class Call:
    """A launch of kernel number `kernel`. One that several launches share is told its tensors' offsets.

    One that depends on the sizes of a run is told those in their place, and is not shared.
    """

    kernel: int
    sources: Sequence[ThreadBody]  # Empty if an earlier launch has defined the kernel.
    places: tuple[int | str, ...] = ()


def calls_of(steps: Sequence[Launch | Operation], offsets: Mapping[Buffer, int]) -> dict[int, Call]:
    """For each launch, by its number among the steps, from 1."""
    launches = {number: step for number, step in enumerate(steps, 1) if isinstance(step, Launch)}
    fixed = {number: launch for number, launch in launches.items() if not _has_symbols(launch, offsets)}
    same_layers = Counter(launch.layers for launch in fixed.values())
    movable = {n: _movable(launch, offsets) for n, launch in fixed.items() if same_layers[launch.layers] > 1}
    forms = {n: repr((sources, _launch_shape(launches[n]))) for n, (sources, _) in movable.items()}
    uses, firsts = Counter(forms.values()), {form: number for number, form in reversed(forms.items())}
    calls = {}
    for number, launch in launches.items():
        if number in forms and uses[forms[number]] > 1 and 0 < len(movable[number][1]) <= _MOST_PLACES:
            (sources, places), first = movable[number], firsts[forms[number]]
            calls[number] = Call(first, sources if first == number else (), places)
        else:
            places_of = {buffer: str(offsets[buffer]) for buffer in _buffers(launch)}
            calls[number] = Call(number, *with_sizes(sources_of(launch, places_of), launch.parts[0].threads))
    return calls


def sources_of(launch: Launch, places: Mapping[Buffer, str]) -> list[ThreadBody]:
    """One for each of its parts. `places` are the offsets of what is not in shared memory."""
    addresses = {x: f"shared.tensor<{CUDA.type_name(x.dtype)}>({offset})" for x, offset in launch.local.items()}
    for x, place in places.items():
        addresses[x] = f"memory.{'tensor' if x.data is None else 'weight'}<{CUDA.type_name(x.dtype)}>({place})"
    sources: list[ThreadBody] = []
    registers = min(_BLOCK_REGISTERS // launch.threads, _THREAD_REGISTERS) - _WORKING_REGISTERS
    registers = registers if len(launch.parts) > 1 else 0
    for part in launch.parts:
        if isinstance(part, BlockKernel):
            return [ThreadBody([part.statement(addresses)])]
        prefetch = Prefetch(registers, takes_tensors=not sources)
        sources.append(
            norm.render(part, addresses)
            if isinstance(part, RowNorm)
            else render_gpu_loop(CUDA, part, addresses, prefetch)
        )
        registers = prefetch.free_registers
    return sources


def _has_symbols(launch: Launch, offsets: Mapping[Buffer, int]) -> bool:
    loops = (each.source if isinstance(each, RowNorm) else each for each in launch.operations)
    places = (offsets[buffer] for buffer in _buffers(launch))
    return is_open(launch.parts[0].threads, *places) or any(isinstance(x, Loop) and x.has_symbols for x in loops)


def _launch_shape(launch: Launch) -> tuple[object, ...]:
    parts = [(part.threads, part.subgroup) for part in launch.parts]
    results = [(launch.local.get(each.writes), each.writes.size_bytes) for each in launch.operations]
    return launch.layers, launch.blocks, launch.threads, parts, results


def _buffers(launch: Launch) -> list[Buffer]:
    every = (buffer for each in launch.operations for buffer in (*each.reads, *each.results))
    return [buffer for buffer in dict.fromkeys(every) if buffer not in launch.local]


def _movable(launch: Launch, offsets: Mapping[Buffer, int]) -> tuple[list[ThreadBody], tuple[int, ...]]:
    """Its source with every offset left open, and those offsets. They include where in a tensor it starts to read."""
    buffers, written = _buffers(launch), {x for each in launch.operations for x in each.results}
    loads = [load for part in launch.parts if isinstance(part, ThreadMapping) for load in part.loop.loads]
    starts = dict.fromkeys(buffers, 0)
    for buffer in {load.buffer for load in loads} - written:
        lowest = min(load.index.offset for load in loads if load.buffer is buffer)
        starts[buffer] = max(0, lowest) // WIDEST_VECTOR * WIDEST_VECTOR

    def from_starts(mapping: ThreadMapping) -> ThreadMapping:
        loop = mapping.loop
        reduction = loop.reduction and replace(loop.reduction, term=rebased(loop.reduction.term, starts))
        return replace(mapping, loop=replace(loop, element=rebased(loop.element, starts), reduction=reduction))

    parts = tuple(from_starts(part) if isinstance(part, ThreadMapping) else part for part in launch.parts)
    sources = sources_of(replace(launch, parts=parts), {x: f"memory.places[{at}]" for at, x in enumerate(buffers)})
    return sources, tuple(offsets[buffer] + starts[buffer] * buffer.dtype.itemsize for buffer in buffers)
