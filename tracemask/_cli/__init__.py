"""The `tracemask` command."""

from __future__ import annotations

import io
import sys

from tracemask_collector.errors import UsageError


def main() -> None:
    from tracemask._cli.commands import app_for

    if isinstance(sys.stdout, io.TextIOWrapper):
        # Stored text may not fit a legacy encoding, such as that of a pipe on Windows.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app_for(sys.argv[1:])(prog_name="tracemask")
    except (UsageError, OSError) as error:
        from tracemask._report.wording import printable

        print(f"tracemask: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(2)  # Python's own 1 is the code of a failed gate
