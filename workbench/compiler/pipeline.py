"""The compiler: lowering, and then the passes in their order.

    compilation = compile_network(model, KERNELS, dump=lambda name, program: print(name, text_of(program), sep="\\n"))

What follows is the target's own: it chooses among its kernels' variants, plans memory and writes the source.
"""

from collections.abc import Callable

import onnx_ir as ir

from workbench.base.formatting import count
from workbench.compiler.ir.control_flow import programs_in
from workbench.compiler.ir.printer import Printer
from workbench.compiler.ir.program import Program
from workbench.compiler.kernels import KernelTable
from workbench.compiler.lower.graph import Compilation, lower_graph
from workbench.compiler.passes.assign_layout import assign_layout
from workbench.compiler.passes.concat_in_place import concat_in_place
from workbench.compiler.passes.elide_copies import elide_copies
from workbench.compiler.passes.fold_qdq import fold_qdq
from workbench.compiler.passes.fuse_epilogue import fuse_epilogue
from workbench.compiler.passes.fuse_loops import fuse_loops
from workbench.compiler.passes.inline_loops import inline_loops
from workbench.compiler.passes.keep_state import keep_state
from workbench.compiler.passes.match_attention import match_attention
from workbench.compiler.passes.match_norm import match_norm
from workbench.compiler.passes.match_squeeze_excite import match_squeeze_excite
from workbench.compiler.passes.merge_projections import merge_projections
from workbench.compiler.passes.remove_dead_code import remove_dead_code
from workbench.compiler.passes.roll_recurrent import roll_recurrent
from workbench.compiler.slow_layers import slow_layers
from workbench.jobs.reporter import Reporter
from workbench.network.graph import sized_state

Pass = Callable[[Program, KernelTable], None]
Dump = Callable[[str, Program], None]
# A network can have many thousands of layers. A `Dump` of your own gets all of them.
_MOST_LOGGED_LINES, _LONGEST_LOGGED_LINE = 400, 600

PASSES: tuple[Pass, ...] = (
    # Before all others, so that they also work on the body of the loop that it makes.
    roll_recurrent,
    # Patterns come first, while each layer is still an operation of its own.
    match_norm,
    match_squeeze_excite,
    # Before epilogues, which would take the scale and the mask into the first product.
    match_attention,
    # Before epilogues, since what a kernel accepts depends on its number format.
    fold_qdq,
    fuse_epilogue,
    # These three decide where a result goes, so they follow the last pass that changes what the result is.
    merge_projections,
    concat_in_place,
    elide_copies,
    # The elementwise layers that no kernel took. Before layouts, so that a copy into a layout also does their work.
    inline_loops,
    assign_layout,
    # Last, since it also joins the loops that the decompositions and the layouts added.
    fuse_loops,
)


def compile_network(model: ir.Model, table: KernelTable, dump: Dump | None = None) -> Compilation:
    """`dump` is shown the program after lowering and after each pass. The model may be changed."""
    compilation = lower_graph(model, table)
    run_passes(compilation.program, table, dump)
    if state := sized_state(model):
        keep_state(compilation.program, state)
    for layer, error in (each for part in programs_in(compilation.program) for each in part.refusals):
        compilation.refuse(layer, error)
    compilation.findings += slow_layers(compilation.program, compilation.operators)
    return compilation


def run_passes(program: Program, table: KernelTable, dump: Dump | None = None) -> None:
    """Each pass runs on every nested program, and then on the one around it."""
    for part in list(programs_in(program)):
        remove_dead_code(part)
    if dump:
        dump("lower", program)
    for each in PASSES:
        for part in list(programs_in(program)):
            before = list(part.operations)
            each(part, table)
            if part.operations != before:
                remove_dead_code(part)
        if dump:
            dump(each.__name__, program)


def dump_to(reporter: Reporter) -> Dump | None:
    """For a verbose job, logs the program after lowering, and then the lines that each pass removes and adds."""
    if not reporter.is_verbose:
        return None
    printer, before = Printer(), list[str]()

    def dump(name: str, program: Program) -> None:
        after = list(printer.lines(program))
        old, new = set(before), set(after)
        changes = (
            [f"- {line}" for line in before if line not in new],
            [f"+ {line}" for line in after if line not in old],
        )
        reporter.log(f"IR after {name}: {count(len(program.operations), 'operation')}" + ", unchanged" * (old == new))
        for lines in changes:
            for line in lines[:_MOST_LOGGED_LINES]:
                reporter.log(f"  {line[:_LONGEST_LOGGED_LINE]}" + "..." * (len(line) > _LONGEST_LOGGED_LINE))
            if len(lines) > _MOST_LOGGED_LINES:
                reporter.log(f"  and {count(len(lines) - _MOST_LOGGED_LINES, 'more line')}")
        before[:] = after

    return dump
