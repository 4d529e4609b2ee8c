"""Autotuning: choosing among the candidates of each large convolution by timing them on this machine.

All candidates are compiled into one trial engine, a step each, and are timed in turns for several rounds. Layers of the
same shape are timed once, and of a very large one only a part.
"""

import sys
import tempfile
import time
from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from workbench.compiler.ir.expressions import FLOAT32, Buffer
from workbench.compiler.ir.geometry import Geometry
from workbench.compiler.ir.program import Port, Program
from workbench.compiler.passes.plan_memory import round_up
from workbench.jobs.reporter import Reporter
from workbench.network.shapes.extents import largest
from workbench.network.tensors import Array
from workbench.targets.c.generate import generate
from workbench.targets.c.instructions import ALIGNMENT, Cpu, Instructions
from workbench.targets.c.kernels.candidates import Candidate, OperandType
from workbench.targets.c.kernels.conv_call import ConvCall, conv_call
from workbench.targets.c.kernels.convolution import Convolution
from workbench.targets.c.kernels.packing import PackedWeights
from workbench.targets.c.spec import COptions
from workbench.targets.c.toolchain import Compiler, compile_library
from workbench_resources.c.engine import Engine, aligned_bytes

# Smaller layers take a few microseconds, whatever their candidate.
_LEAST_TUNED_PRODUCTS = 2**20
# Of a larger layer, only some images or rows are timed.
_MOST_TIMED_PRODUCTS = 2**28
_LEAST_TIMED_ROWS = 16
_ROUNDS = 9
# The estimate's choice stands unless another is faster by more than the noise of the clock.
_MARGIN = 0.985


def tuned(
    candidates: Mapping[Convolution, list[Candidate]],
    options: COptions,
    cpu: Cpu,
    compiler: Compiler,
    reporter: Reporter,
) -> dict[Convolution, Candidate]:
    """The fastest candidate of each convolution that is worth timing."""
    large = [conv for conv in candidates if len(candidates[conv]) > 1 and conv.flops // 2 >= _LEAST_TUNED_PRODUCTS]
    distinct = {_signature(conv, candidates[conv]): conv for conv in large}
    if not distinct:
        return {}
    instructions = cpu.instructions
    trials = [(conv, candidate) for conv in distinct.values() for candidate in candidates[conv]]
    program = _trial_program(trials, cpu)
    reporter.progress("Compiling the candidate kernels")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        generate(program, Path(scratch), options, cpu)
        compile_library(Path(scratch), options.c_name, compiler)
        engine = Engine(Path(scratch))
        all_weights = sum(_weight_bytes(conv, each[0], instructions) for conv, each in candidates.items())
        times = _times(
            engine, program, [_weight_bytes(*trial, instructions) for trial in trials], all_weights, reporter
        )
        engine.close()
    taken = dict(zip(trials, times.T, strict=True))
    winners = {}
    for signature, conv in distinct.items():
        # A busy machine changes its speed, so each time is taken relative to those measured just beside it.
        rounds = np.array([taken[conv, candidate] for candidate in candidates[conv]])
        costs = np.median(rounds / np.median(rounds, axis=0), axis=1) * np.median(rounds)
        winners[signature] = candidates[conv][costs.argmin() if costs.min() < _MARGIN * costs[0] else 0]
        for candidate, cost in zip(candidates[conv], costs, strict=True):
            reporter.log(f"{conv.layers[0]}: {candidate}: {cost:.3f} ms{', kept' * (candidate == winners[signature])}")
    return {conv: winners[_signature(conv, candidates[conv])] for conv in large}


def _signature(conv: Convolution, candidates: list[Candidate]) -> Hashable:
    """Equal for convolutions that take the same time."""
    return conv.geometry, conv.residual and conv.residual.dtype, conv.writes.dtype, conv.activation, tuple(candidates)


def _weight_bytes(conv: Convolution, candidate: Candidate, instructions: Instructions) -> int:
    """No fewer than the packed weights have."""
    g = conv.geometry.at_largest
    if isinstance(conv.weights, Buffer):
        return conv.weights.size_bytes
    filters = g.groups * round_up(g.filters // g.groups, candidate.vectors * instructions.lanes)
    if candidate.kernel == "winograd":
        return filters * g.channels * candidate.points * candidate.operand
    return filters * (g.depth * 4 if candidate.operand == OperandType.FP32 else g.depth + 3 * g.kernel[0] * g.kernel[1])


def _shortened(g: Geometry) -> Geometry:
    share = min(1, _MOST_TIMED_PRODUCTS / g.products)
    batch, (rows, width) = max(1, round(g.batch * share)), g.output
    rows = min(rows, max(_LEAST_TIMED_ROWS, round(rows * share * g.batch / batch)))
    return replace(g, batch=batch, output=(rows, width))


def _trial_program(trials: list[tuple[Convolution, Candidate]], cpu: Cpu) -> Program:
    """One step for each trial, all on the same tensors. The time of a kernel does not depend on its numbers."""
    count = max(largest(each.count) for conv, _ in trials for each in (conv.x, conv.writes)) + ALIGNMENT
    x, numbers, y = (Buffer(name, FLOAT32, count) for name in ("x", "numbers", "y"))
    weights = Buffer("weights", FLOAT32, max(_weight_bytes(*trial, cpu.instructions) for trial in trials) // 4 + 1)

    def call(conv: Convolution, candidate: Candidate) -> ConvCall:
        geometry = _shortened(conv.geometry.at_largest)
        if isinstance(conv.weights, Buffer):
            conv = replace(conv, weights=replace(conv.weights, count=largest(conv.weights.count)))
        conv = replace(conv, geometry=geometry, x=x, writes=y, residual=y if conv.residual else None)
        return conv_call(cpu, conv, candidate, PackedWeights(weights, numbers, numbers, numbers))

    ports = [Port(buffer.name, (buffer.count,), buffer) for buffer in (x, numbers, weights, y)]
    return Program(ports[:3], ports[3:], [call(*trial) for trial in trials])


def _times(engine: Engine, program: Program, sizes: list[int], all_weights: int, reporter: Reporter) -> Array:
    """A row for each round. Weights come in turn from as much memory as the network's, so they are as cold."""
    x, numbers, y = (aligned_bytes(port.buffer.size_bytes) for port in (*program.inputs[:2], *program.outputs))
    pool = aligned_bytes(max(all_weights, *sizes) + ALIGNMENT)
    for memory in (x, numbers, y, pool):
        memory.fill(0)  # Pages that were never written would all be the same one.
    # The thread's own time leaves out that of other programs. On Windows it is too coarse.
    clock = time.thread_time if engine.threads == 1 and sys.platform != "win32" else time.perf_counter
    times, at = np.empty((_ROUNDS, len(sizes))), 0
    for round_ in range(_ROUNDS):
        reporter.progress("Timing the candidate kernels", round_, _ROUNDS)
        for step, size in enumerate(sizes):
            at = at if at + size <= pool.size else 0
            start = clock()
            engine.time_steps([x, numbers, pool[at:]], [y], range(step, step + 1), 1)
            times[round_, step] = (clock() - start) * 1000
            at += round_up(size, ALIGNMENT)
    return times
