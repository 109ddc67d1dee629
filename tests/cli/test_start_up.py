import subprocess
import sys


def test_the_list_of_commands_loads_none_of_them():
    command = [sys.executable, "-X", "importtime", "-m", "tracemask", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert loaded.isdisjoint({"duckdb", "pydantic", "rich", "tracemask._tracing"})
    assert "Find the cheapest app with the same answers." in done.stdout
