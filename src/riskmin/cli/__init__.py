"""The `riskmin` command. Only Typer loads before a sub-command runs, so that `--help` is instant."""

import os
import sys
from collections.abc import Sequence

from riskmin._terminal import printable
from riskmin.cli.startup import prepare_process
from riskmin.cli.wording import flag
from riskmin.errors import RiskminError, settings_spelled

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status: 0, 2 for bad input, or 1 for anything else."""
    if arguments is None:
        prepare_process()
    from riskmin.cli.commands import app

    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # A name that the terminal cannot show must not end the run.
            stream.reconfigure(errors="backslashreplace")
    try:
        with settings_spelled(flag):
            app(args=arguments, prog_name="riskmin")
    except SystemExit as ending:
        return ending.code if isinstance(ending.code, int) else 1
    except RiskminError as error:
        return _fail(" ".join([str(error), *getattr(error, "__notes__", ())]), 2)
    except MemoryError:
        return _fail("Out of memory: use fewer rows or columns, or --hypothesis linear.", 1)
    except BrokenPipeError:  # The reader, such as `head`, has all it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        place = repr(error.filename) if error.filename else "the output"
        return _fail(f"Could not write {place}: {error.strerror or error}.", 1)
    return 0


def _fail(message: str, status: int) -> int:
    print(printable(f"Error: {message}"), file=sys.stderr)
    return status
