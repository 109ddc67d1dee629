"""The `tracemask` command."""

from __future__ import annotations

import io
import sys

from tracemask_collector.errors import UsageError


def main() -> None:
    from tracemask._cli.commands import app
    from tracemask._report.wording import printable

    if isinstance(sys.stdout, io.TextIOWrapper):
        # Stored text may not fit a legacy encoding, such as that of a pipe on Windows.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="tracemask")
    except UsageError as error:
        print(f"tracemask: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
