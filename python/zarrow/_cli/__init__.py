"""The `zarrow` command."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence

from zarrow import __version__
from zarrow._cli import demo, info, vcf, verify
from zarrow.errors import ZarrowError

# Each has `register(subparsers)`, and sets `run` to a function from the arguments to a status.
_COMMANDS = (demo, info, vcf, verify)

_INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="zarrow", description="Read Zarr and VCF Zarr.")
    parser.add_argument("--version", action="version", version=f"zarrow {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.register(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names may have letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has all it wants. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (ZarrowError, ValueError, IndexError, OSError, ImportError, MemoryError) as error:
        print(f"zarrow: error: {error}", file=sys.stderr)
        return 1
    return status


def program() -> int:
    """Run the command line as a process of its own."""
    # What the imports made lasts until the exit, and collecting it there takes as long as a query.
    gc.freeze()
    return main()
