"""Dead code elimination: drops the operations that no output depends on, such as those that a fusion has replaced."""

from workbench.compiler.ir.program import Program, results_of


def remove_dead_code(program: Program) -> None:
    """Of two operations that write the same buffer, the later one is kept."""
    wanted, kept = set(program.results), []
    for operation in reversed(program.operations):
        if not wanted.isdisjoint(results_of(operation)):
            wanted.difference_update(results_of(operation))
            wanted.update(operation.reads)
            kept.append(operation)
    program.operations = kept[::-1]
