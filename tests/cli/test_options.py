import inspect
import runpy
from dataclasses import dataclass

import pytest
import typer
from kit import ROOT
from typer.testing import CliRunner

import tracemask
from tracemask._audit.settings import AuditSettings
from tracemask._cli import config
from tracemask._cli.flags import Flags, with_flags
from tracemask._options import Names, called_like, option, options_of, settle_lists


def test_one_declaration_gives_a_keyword_and_a_flag():
    @dataclass
    class Settings:
        fruit: Names = option((), "names", "What to pick.")

        def __post_init__(self):
            settle_lists(self)

    @called_like(Settings)
    def pick(given: Settings) -> str:
        return "+".join(given.fruit)

    shell = typer.Typer(add_completion=False)

    @shell.command()
    @with_flags(Settings)
    def command(flags: Flags):
        print(pick(**flags.of(Settings)))

    assert pick(fruit="fig") == "fig"
    assert CliRunner().invoke(shell, "--fruit fig,pear --fruit kiwi").output == "fig+pear+kiwi\n"
    assert "What to pick." in CliRunner().invoke(shell, "--help").output
    with pytest.raises(TypeError, match="unexpected keyword argument 'friut'"):
        pick(friut="fig")


@pytest.mark.parametrize(("name", "declared"), options_of(AuditSettings).items())
def test_each_option_is_a_keyword_and_a_key(name, declared):
    assert inspect.signature(tracemask.audit).parameters[name].default == declared.default
    assert (name in config.Config.model_fields) == declared.in_file


def test_the_manuals_table_is_up_to_date():
    script = runpy.run_path(ROOT / "docs" / "update_options.py")

    assert script["PAGE"].read_text() == script["updated"](), "run `make docs`"
