"""Dead code elimination: drops the operations that no output depends on, such as those that a fusion has replaced."""

from workbench.compiler.ir.program import Program


def remove_dead_code(program: Program) -> None:
    """Of two operations that write the same buffer, the later one is kept."""
    wanted, kept = {*program.results, *program.parts}, []
    for operation in reversed(program.operations):
        if not wanted.isdisjoint(operation.results):
            wanted.difference_update(operation.results)
            wanted.update(operation.reads)
            kept.append(operation)
    program.operations = kept[::-1]
