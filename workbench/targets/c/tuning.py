"""Choosing among the plans of each large layer by timing them on this machine."""

import sys
import tempfile
import time
from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from workbench.compiler.ir.expressions import FLOAT32, Buffer
from workbench.compiler.ir.program import Port, Program
from workbench.compiler.passes.plan_memory import round_up
from workbench.jobs.reporter import Reporter
from workbench.network.tensors import Array
from workbench.targets.c.convolution import Convolution, Geometry
from workbench.targets.c.generate import generate
from workbench.targets.c.instructions import Instructions
from workbench.targets.c.packing import ALIGNMENT, KernelCall, Packer
from workbench.targets.c.plans import Form, Plan
from workbench.targets.c.spec import COptions
from workbench.targets.c.toolchain import Compiler, compile_library
from workbench_resources.c.engine import Engine, aligned_bytes

# Smaller layers take a few microseconds, whatever their plan.
_LEAST_TUNED_PRODUCTS = 2**20
# Of a larger layer, only some images or rows are timed.
_MOST_TIMED_PRODUCTS = 2**28
_LEAST_TIMED_ROWS = 16
_ROUNDS = 9
# The estimate's choice stands unless another is faster by more than the noise of the clock.
_MARGIN = 0.985


def tuned(
    plans: Mapping[Convolution, list[Plan]],
    options: COptions,
    instructions: Instructions,
    compiler: Compiler,
    reporter: Reporter,
) -> dict[Convolution, Plan]:
    """The fastest plan of each step that is worth timing."""
    large = [step for step in plans if len(plans[step]) > 1 and step.geometry.products >= _LEAST_TUNED_PRODUCTS]
    distinct = {_likeness(step, plans[step]): step for step in large}
    if not distinct:
        return {}
    trials = [(step, plan) for step in distinct.values() for plan in plans[step]]
    program = _trial_program(trials, Packer(instructions, options.threads), instructions)
    reporter.progress("Compiling the candidate kernels")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        generate(program, Path(scratch), options, instructions)
        compile_library(Path(scratch), options.c_name, compiler)
        engine = Engine(Path(scratch))
        all_weights = sum(_weight_bytes(step, each[0], instructions) for step, each in plans.items())
        times = _times(
            engine, program, [_weight_bytes(*trial, instructions) for trial in trials], all_weights, reporter
        )
        engine.close()
    taken = dict(zip(trials, times.T, strict=True))
    winners = {}
    for likeness, step in distinct.items():
        # A busy machine changes its speed, so each time is taken relative to those measured just beside it.
        rounds = np.array([taken[step, plan] for plan in plans[step]])
        costs = np.median(rounds / np.median(rounds, axis=0), axis=1) * np.median(rounds)
        winners[likeness] = plans[step][costs.argmin() if costs.min() < _MARGIN * costs[0] else 0]
        for plan, cost in zip(plans[step], costs, strict=True):
            reporter.log(f"{step.layers[0]}: {plan}: {cost:.3f} ms{', kept' * (plan == winners[likeness])}")
    return {step: winners[_likeness(step, plans[step])] for step in large}


def _likeness(step: Convolution, plans: list[Plan]) -> Hashable:
    """Equal for steps that take the same time."""
    return step.geometry, step.residual and step.residual.dtype, step.writes.dtype, step.activation, tuple(plans)


def _weight_bytes(step: Convolution, plan: Plan, instructions: Instructions) -> int:
    """No fewer than the packed weights have."""
    g = step.geometry
    if isinstance(step.weights, Buffer):
        return step.weights.size_bytes
    filters = g.groups * round_up(g.filters // g.groups, plan.vectors * instructions.lanes)
    if plan.kernel == "winograd":
        return filters * g.channels * plan.points * plan.form
    return filters * (g.depth * 4 if plan.form == Form.FLOATS else g.depth + 3 * g.kernel[0] * g.kernel[1])


def _shortened(g: Geometry) -> Geometry:
    share = min(1, _MOST_TIMED_PRODUCTS / g.products)
    batch, (rows, width) = max(1, round(g.batch * share)), g.output
    rows = min(rows, max(_LEAST_TIMED_ROWS, round(rows * share * g.batch / batch)))
    return replace(g, batch=batch, output=(rows, width))


def _trial_program(trials: list[tuple[Convolution, Plan]], packer: Packer, instructions: Instructions) -> Program:
    """One step for each trial, all on the same tensors. The time of a kernel does not depend on its numbers."""
    count = max(max(step.x.count, step.writes.count) for step, _ in trials) + ALIGNMENT
    x, numbers, y = (Buffer(name, FLOAT32, count) for name in ("x", "numbers", "y"))
    weights = Buffer("weights", FLOAT32, max(_weight_bytes(*trial, instructions) for trial in trials) // 4 + 1)

    def call(step: Convolution, plan: Plan) -> KernelCall:
        step = replace(step, geometry=_shortened(step.geometry), x=x, writes=y, residual=y if step.residual else None)
        return replace(packer.unpacked(step, plan, weights), start=numbers, scale=numbers, bias=numbers)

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
