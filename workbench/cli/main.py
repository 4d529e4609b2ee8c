"""The program's start. It imports next to nothing until Ctrl-C is provided for."""

import sys

from workbench.cli import interrupts


def main() -> None:
    arguments = sys.argv[1:]
    interrupts.catch(as_json="--json" in arguments)

    from workbench.cli.app import run
    from workbench.cli.streams import GuardedStream

    # Both stay guarded afterwards, for Python's last flush.
    sys.stdout = output = GuardedStream(sys.stdout)
    sys.stderr = GuardedStream(sys.stderr)
    status = run(arguments)
    output.flush()
    if output.failure and output.has_failed:
        print(f"Error: Cannot write to standard output: {output.failure.strerror}.", file=sys.stderr)
    interrupts.ignore()
    sys.exit(status or int(output.has_failed))
