"""Every kind of edit. One with a `usage` can be asked for by users, in Python and the shell."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from pydantic import NonNegativeInt, TypeAdapter

from tracemask._interventions import caching, cuts  # noqa: F401 (their edits are read from commands too)
from tracemask._interventions.handing_on import body_field, handed_on, undone, with_field
from tracemask._interventions.intervention import (
    SHORT_NAMES,
    Edit,
    OutputEdit,
    RequestEdit,
    Site,
    Unmaskable,
)
from tracemask._interventions.paraphrases import NoParaphrase
from tracemask._llm.fitting import with_model
from tracemask._llm.request import ModelRequest
from tracemask._llm.speakers import Unanswered
from tracemask._values import content
from tracemask._values.decoding import decode
from tracemask._values.encoding import Tree, to_tree
from tracemask._values.names import suggest
from tracemask_collector.errors import UsageError


@dataclass(frozen=True)
class Blank(OutputEdit):
    """An edit that removes an output's content, keeping its shape, its keys or nothing."""

    keeps: Literal["shape", "keys", "nothing"]

    def apply(self, output: Tree, site: Site) -> Tree:
        stop_words = site.frame.call.shape.stop_words
        if self.keeps == "shape":
            return content.null(output, stop_words)
        if self.keeps == "keys":
            return _hollow(output)
        if site.is_chunks(output):
            return [word for word in stop_words if word in json.dumps(output)]
        return content.empty(output, stop_words)


@dataclass(frozen=True)
class Mute(Blank):
    """An edit that blanks the replies of a component's models, while its own code still runs."""

    is_for_its_models = True


def _hollow(tree: Tree) -> Tree:
    """Empty every value, but keep the keys of dicts and the fields of declared classes."""
    if isinstance(tree, dict) and "$" not in tree:
        return {key: _hollow(value) for key, value in tree.items()}
    if (parts := content.declared_parts(tree)) and not parts.text:
        fields = {k: _hollow(v) if k in parts.content else v for k, v in tree["fields"].items()}
        return tree | {"fields": fields}
    return content.empty(tree)


@dataclass(frozen=True)
class Swap(OutputEdit):
    """An edit that replaces an output with a different one, as recorded for another input."""

    differing_in: Literal["anything", "route"] = "anything"

    def apply(self, output: Tree, site: Site) -> Tree:
        def aspect(tree: Tree) -> str:
            return site.canonical(content.steering(tree) if self.differing_in == "route" else tree)

        own = aspect(output)
        return next((other for other in site.others() if aspect(other) != own), output)


@dataclass(frozen=True)
class HandOn(OutputEdit):
    """An edit that makes a component return its input.

    It does so as the whole output, or only in those fields that the input has too.
    """

    what: Literal["whole", "fields"]

    def apply(self, output: Tree, site: Site) -> Tree:
        if self.what == "fields":
            return undone(site.frame.span, output)
        given = json.loads(site.frame.span.input or "null")
        if (passed := handed_on(given, output, is_reworded=True)) is None:
            raise Unmaskable("its output does not have the shape of its input")
        return passed.tree


@dataclass(frozen=True)
class Paraphrase(OutputEdit):
    """An edit that rewords the texts in an output, keeping their meaning."""

    def apply(self, output: Tree, site: Site) -> Tree:
        frame = site.frame
        try:
            return site.paraphraser.reword(
                output, frame.span.name, frame.call.shape.stop_words, site.is_chunks(output)
            )
        except NoParaphrase as error:
            raise Unmaskable(str(error)) from None
        except Unanswered as error:
            frame.run.stop(str(error))


@dataclass(frozen=True)
class Raise(OutputEdit):
    """An edit that replaces an output with a `RuntimeError`."""

    def apply(self, output: Tree, site: Site) -> Tree:
        return to_tree(RuntimeError("masked"))


@dataclass(frozen=True)
class Unchanged(OutputEdit):
    """An edit that leaves an output as it is."""

    def apply(self, output: Tree, site: Site) -> Tree:
        return output


@dataclass(frozen=True)
class Function(OutputEdit):
    """An edit that passes an output through the user's own function."""

    function: Callable[[Any], Any] = field(hash=False)

    def apply(self, output: Tree, site: Site) -> Tree:
        body = body_field(output)
        value = decode(output["fields"][body] if body else output)
        try:
            edited = to_tree(self.function(value))
        except Exception as error:
            raise Unmaskable(f"the mask function raised {error!r}") from error
        return with_field(output, body, edited) if body else edited


@dataclass(frozen=True)
class First(OutputEdit):
    """An edit that keeps only the first `count` items of an output.

    It shortens a list, each outermost list in a state or an object, or a text of paragraphs.
    """

    usage = "first(N)"
    count: NonNegativeInt

    def apply(self, output: Tree, site: Site) -> Tree:
        return self.shortened(output)

    def shortened(self, output: Tree) -> Tree:
        if paragraphs := content.paragraphs(output):
            return "".join(paragraphs[: self.count])
        if content.edit_lists(output, lambda items: [*items, None]) == output:
            raise Unmaskable("it holds no list")
        return content.edit_lists(output, lambda items: items[: self.count])


@dataclass(frozen=True)
class Model(RequestEdit):
    """An edit that sends a request to another model, with its settings fitted to that."""

    usage = "model(NAME)"
    name: str

    def apply(self, request: ModelRequest) -> ModelRequest:
        return with_model(request, self.name)


def _named(name: str, edit: OutputEdit) -> OutputEdit:
    """Register the edit's short name, and return the edit."""
    SHORT_NAMES[edit] = name
    return edit


NULL = _named("null", Blank("shape"))
DROP = _named("drop", Blank("nothing", when="instead"))
SWAP = _named("swap", Swap())
BYPASS = _named("bypass", HandOn("whole", when="instead"))
PARAPHRASE = _named("paraphrase", Paraphrase())
_OFFERED = list(SHORT_NAMES.values())

# The audit's own, which reports may print.
DROP_VALUES = _named("drop-values", Blank("keys", when="in gaps"))
DROP_NULL = _named("drop-null", Blank("shape", when="in gaps"))
DROP_SWAP = _named("drop-swap", Swap(when="in gaps"))
MUTE = _named("drop-models", Mute("nothing", when="instead"))
FILL = _named("fill", Swap(when="instead"))
REROUTE = _named("swap-route", Swap("route", when="instead"))
UNDO = _named("undo", HandOn("fields", when="instead"))
RAISE = _named("raise", Raise(when="instead"))
AS_RECORDED = _named("as-recorded", Unchanged(when="instead"))


def _kinds() -> dict[str, type[Edit]]:
    """Map the lower-case name of each direct subclass of the two edit types to that class."""
    kinds: list[type[Edit]] = [*OutputEdit.__subclasses__(), *RequestEdit.__subclasses__()]
    return {(kind.usage or kind.__name__).partition("(")[0].lower(): kind for kind in kinds}


def offered() -> list[str]:
    """List the masks that users can ask for, as `--mask` spells them."""
    return [*_OFFERED, *(kind.usage for kind in _kinds().values() if kind.usage)]


def written(edit: Edit) -> str:
    """Spell an edit as `--mask` takes it, for a command in a report.

    One that users do not write gets its fields as JSON, but for those that matter only beside
    other edits, which its `repr` leaves out too.
    """
    if edit in SHORT_NAMES or (edit.usage and "=" not in str(edit)):
        return str(edit)
    shown = {each.name for each in fields(edit) if each.repr}
    own = TypeAdapter(type(edit)).dump_json(edit, include=shown, exclude_defaults=True).decode()
    # = ends a component's name, and < opens a tag wherever the command is pasted.
    own = own.replace("=", r"\u003d").replace("<", r"\u003c")
    return f"{type(edit).__name__.lower()}({own})"


def edit_named(text: str | Callable[[Any], Any]) -> Edit:
    """Parse a mask, as the reverse of `written`, or wrap a function as an edit."""
    if callable(text):
        return Function(text)
    if edit := {name: edit for edit, name in SHORT_NAMES.items()}.get(text):
        return edit
    call = re.fullmatch(r"\s*(\w+)\s*\(\s*(['\"]?)(.*?)\2\s*\)\s*", str(text))
    kind, parameter = _kinds().get(call[1] if call else text), call[3] or None if call else None
    if kind and parameter and parameter.startswith("{"):
        with suppress(ValueError):
            return TypeAdapter(kind).validate_json(parameter)
    if kind is None or not kind.usage:
        raise UsageError(f"There is no mask {text!r}. {suggest(str(text), offered())}")
    try:
        return TypeAdapter(kind).validate_python({fields(kind)[-1].name: parameter})
    except ValueError:
        raise UsageError(f"The mask {text!r} should be written as {kind.usage}.") from None
