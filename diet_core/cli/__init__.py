"""The entry point of the `diet` command. It reports each expected error as one plain line."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

from diet_core.cli.console import show_warnings_plainly
from diet_core.cli.parser import parse_arguments
from diet_core.utils.errors import DietError
from diet_core.utils.scratch import stopping_cleanly, sweep_scratch


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Windows pipe cannot encode every letter
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    # Otherwise the garbage collector spends seconds on torch's objects, at start-up and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        with stopping_cleanly(), show_warnings_plainly():
            sweep_scratch()
            arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
            return arguments.handler(arguments) or 0
    except DietError as error:
        print(f"diet: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"diet: {place}{error.strerror or error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("diet: interrupted.", file=sys.stderr)
        return 130
