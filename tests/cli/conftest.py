import sys

import pytest

from tracemask._cli import main
from tracemask._tracing.context import Process


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process. Returns its exit code, output and errors."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(Process, "exclusive", False)

    def cli(line, *more):
        monkeypatch.setattr(sys, "argv", ["tracemask", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return cli
