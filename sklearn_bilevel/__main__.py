"""Denoise image files, or learn a model from them."""

import argparse
import sys
from collections.abc import Sequence

from . import __version__
from .commands import denoise, fit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    parser = argparse.ArgumentParser("sklearn-bilevel", description=__doc__)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="command")
    for name, module in (("denoise", denoise), ("fit", fit)):
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument(
            "--axes", help="letters such as TZCYX, if the files' are wrong"
        )
        command.add_argument("--overwrite", action="store_true", help="replace old results")
        command.add_argument("--n-jobs", type=int, default=-1, help="threads; default all")
        command.add_argument("--quiet", action="store_true", help="show no progress")
        command.set_defaults(run=module.run)
    options = parser.parse_args(arguments)
    try:
        return options.run(options)
    except (OSError, ValueError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
