"""The `tracemask` command."""

from __future__ import annotations

import sys

from tracemask_collector.errors import UsageError


def main() -> None:
    from tracemask._cli.commands import app
    from tracemask._report.wording import printable

    try:
        app(prog_name="tracemask")
    except UsageError as error:
        print(f"tracemask: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
