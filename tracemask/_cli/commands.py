"""The list of commands."""

from __future__ import annotations

from importlib.metadata import version
from typing import Annotated

import typer

from tracemask._cli import (
    auditing,
    certifying,
    config,
    importing,
    monitoring,
    reading,
    running,
    serving,
    studying,
    trimming,
)
from tracemask._cli.stores import JoiningStores

app = typer.Typer(
    cls=JoiningStores,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tracemask {version('tracemask')}")
        raise typer.Exit


@app.callback()
def configure(
    context: typer.Context,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find the cheapest version of an LLM app that gives the same answers.

    Options may also stand in [tool.tracemask] of your pyproject.toml.
    """
    if context.invoked_subcommand not in ("demo", "prove", "certify"):
        context.obj = config.load()
        defaults = context.obj.model_dump(exclude_none=True)
        if context.invoked_subcommand == "study":
            defaults = dict.fromkeys(("findings", "checks", "modes"), defaults)
        context.default_map = {context.invoked_subcommand or "": defaults}


app.command()(auditing.demo)
app.command(context_settings={"allow_interspersed_args": False})(running.run)
app.command()(running.record)
app.command()(trimming.trim)
app.command()(trimming.verify)
app.command()(auditing.audit)
app.command()(running.replay)
app.command()(reading.traces)
app.command()(reading.show)
app.command()(reading.cost)
app.command()(reading.report)
app.command()(reading.sql)
app.command()(serving.serve)
app.command()(monitoring.monitor)
app.command("import")(importing.import_)
app.command()(importing.export)
app.command()(auditing.prove)
app.command()(certifying.certify)
app.add_typer(studying.app, name="study")
