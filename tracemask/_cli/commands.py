"""The list of commands."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from tracemask._cli.stores import JoiningStores

_COMMANDS = {
    "demo": ("trimming", "Trim a bundled app."),
    "run": ("running", "Run an unmodified script, and record what it does."),
    "record": ("running", "Run an app on each case, and store the traces."),
    "trim": ("trimming", "Find the cheapest app with the same answers."),
    "verify": ("trimming", "Check that an edited app gives the stored answers."),
    "audit": ("auditing", "Tell which components are live, redundant or dead."),
    "replay": ("running", "Replay one trace with components masked."),
    "traces": ("reading", "List the recorded traces, newest first."),
    "show": ("reading", "Show one trace or replay as a tree of spans."),
    "cost": ("reading", "Show what each component costs."),
    "report": ("reading", "Show a stored audit or study again."),
    "sql": ("reading", "Query the store, read-only."),
    "serve": ("serving", "Collect traces over OTLP, and show them as pages."),
    "monitor": ("monitoring", "Audit live traffic round after round, with alerts."),
    "import": ("importing", "Store traces that other tools wrote."),
    "export": ("importing", "Write the store's spans or inputs to a file."),
    "prove": ("auditing", "Run each adapter's sabotage test."),
    "certify": ("certifying", "Audit seven systems with planted waste."),
    "study": ("studying", "Run another ablation study."),
}
"""Each with its module and its line in the list. Importing them all takes a second."""


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tracemask {version('tracemask')}")
        raise typer.Exit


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
        from tracemask._cli import config

        context.obj = config.load()
        defaults = context.obj.model_dump(exclude_none=True)
        if context.invoked_subcommand == "study":
            defaults = dict.fromkeys(("findings", "checks", "modes"), defaults)
        context.default_map = {context.invoked_subcommand or "": defaults}


def app_for(arguments: Sequence[str]) -> typer.Typer:
    """Build the Typer app, importing only the commands that these arguments need."""
    app = typer.Typer(
        cls=JoiningStores,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(configure)
    first = arguments[0] if arguments else "--help"
    is_known = first in (*_COMMANDS, "--help", "--version")
    for name, (module, summary) in _COMMANDS.items():
        if is_known and name != first:
            app.command(name, short_help=summary)(lambda: None)
            continue
        loaded = import_module(f"tracemask._cli.{module}")
        if name == "study":
            app.add_typer(loaded.app, name=name, short_help=summary)
        else:
            function = getattr(loaded, "import_" if name == "import" else name)
            own = {"allow_interspersed_args": name != "run"}  # the rest is the script's
            app.command(name, short_help=summary, context_settings=own)(function)
    return app
