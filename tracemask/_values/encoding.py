"""The encoder from Python values to tagged JSON.

A value that JSON lacks becomes an object with a "$" key.
"""

from __future__ import annotations

import abc
import base64
import dataclasses
import datetime
import decimal
import enum
import json
import math
import pathlib
import sys
import types
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from typing import Any, Generic, NamedTuple, TypeAlias

from tracemask._source.usercode import is_user_module
from tracemask._values import tables
from tracemask._values.classes import name_of
from tracemask._values.parts import parts_of, private_fields
from tracemask_collector.secrets.rules import (
    LONGEST_NAME,
    hidden,
    is_credential,
    match_name,
    scrubbed,
)
from tracemask_collector.texts import valid_unicode

Tree: TypeAlias = Any

MAX_DEPTH = 64
MAX_ITEMS = 1_000_000
MAX_CHARACTERS = 32 * 2**20
_USUAL_DEPTH, _USUAL_ITEMS = 14, 50_000

COLLECTIONS: dict[str, Callable[[Iterable[Any]], Any]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "deque": deque,
}
DEFAULT_FACTORIES = {cls.__name__: cls for cls in (list, dict, set, int, float, str)}
_SUBCLASSABLE: dict[type, Callable[[Any], Any]] = {dict: dict, list: list, str: str.__str__}
_ONLY_TEXT = frozenset({str})
_BARE = frozenset({str, int, bool, type(None)})
_address = object.__hash__
"""As `id`, which would call every audit hook."""
_MICROSECOND = datetime.timedelta(microseconds=1)


def _base64(content: bytes) -> str:
    with suppress(UnicodeDecodeError):
        content = scrubbed(content.decode()).encode()
    return base64.b64encode(content).decode()


class Scalar(NamedTuple):
    """A type that is stored as one text, with the functions that write and read that text."""

    cls: type
    write: Callable[[Any], str]
    read: Callable[[str], Any]


SCALARS = {
    "bytes": Scalar(bytes, _base64, base64.b64decode),
    "datetime": Scalar(datetime.datetime, str, datetime.datetime.fromisoformat),
    "date": Scalar(datetime.date, str, datetime.date.fromisoformat),
    "time": Scalar(datetime.time, str, datetime.time.fromisoformat),
    "timedelta": Scalar(
        datetime.timedelta,
        lambda value: str(decimal.Decimal(value // _MICROSECOND).scaleb(-6)),
        lambda text: _MICROSECOND * int(decimal.Decimal(text).scaleb(6)),
    ),
    "decimal": Scalar(decimal.Decimal, str, decimal.Decimal),
    "uuid": Scalar(uuid.UUID, str, uuid.UUID),
    "path": Scalar(type(pathlib.Path()), str, pathlib.Path),
    "float": Scalar(float, str, float),  # only NaN and the infinities get this far
}
_SCALAR_TAGS = {scalar.cls: tag for tag, scalar in SCALARS.items()}


class Encoded(NamedTuple):
    """A value as JSON text, with the reason if some of it could not be stored."""

    text: str
    problem: str | None
    """Why `text` is not the whole value."""


class _TooLarge(Exception):
    """The error that ends the encoding of a value with too many items or characters."""


_JSON = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))


def dumps(tree: Tree) -> str:
    return valid_unicode(_JSON.encode(tree))


def encode(value: object, scrub: Callable[[str], str] | None = None) -> Encoded:
    """Encode `value` as tagged JSON, without secrets, which `scrub` may find in its own way.

    It never raises, and never consumes or changes `value`.
    """
    scrub = scrub or scrubbed
    try:
        if (names := names_in(value)) is not None and all(map(_is_ordinary, names)):
            return Encoded(scrub(dumps(value)), None)
        encoder = _Encoder()
        return Encoded(scrub(dumps(encoder.walk(value))), encoder.problem)
    except _TooLarge:
        problem = f"it is larger than {MAX_CHARACTERS >> 20} MiB or {MAX_ITEMS:,} items"
    except Exception as error:
        problem = f"reading it raised {type(error).__name__}"
    return Encoded(dumps({"$": "opaque", "type": name_of(type(value))}), problem)


def names_in(value: Any) -> set[str] | None:
    """The keys anywhere in a value that is plain JSON of a usual size, or None for any other value.

    Most values are, and have no key that needs a closer look. They are then spared a walk.
    """
    if type(value) not in (dict, list, str):
        return None
    names: list[Any] = []
    level, items, characters = [value], 0, 0
    for _ in range(_USUAL_DEPTH):
        items += len(level)
        inner: list[Any] = []
        for each in level:
            if (cls := type(each)) is str:
                characters += len(each)
            elif cls is dict or cls is list:
                if items + len(inner) + len(each) > _USUAL_ITEMS:
                    return None
                inner += each.values() if cls is dict else each
                names += each if cls is dict else ()
            elif cls not in _BARE and not (cls is float and math.isfinite(each)):
                return None
        if not (level := inner):
            is_plain = characters <= MAX_CHARACTERS and _ONLY_TEXT.issuperset(map(type, names))
            return set(names) if is_plain else None
    return None


@lru_cache(maxsize=4096)
def _is_ordinary(name: str) -> bool:
    return name != "$" and len(name) <= LONGEST_NAME and not match_name(name)


def to_tree(value: object) -> Tree:
    return json.loads(encode(value).text)


class _Encoder:
    """One walk over a value, which builds its tree and checks for size, depth and cycles."""

    __slots__ = ("characters", "items", "open", "problem")

    def __init__(self) -> None:
        self.problem: str | None = None
        self.open: set[int] = set()
        self.items = 0
        self.characters = 0

    def walk(self, value: Any) -> Tree:
        cls = type(value)
        self.items += 1
        if cls is str:
            self.characters += len(value)
        if self.items > MAX_ITEMS or self.characters > MAX_CHARACTERS:
            raise _TooLarge
        if cls is str or cls is int or cls is bool or value is None:
            return value
        if cls is float and math.isfinite(value):
            return value
        if (address := _address(value)) in self.open:
            return self.opaque(value, "it holds a cycle")
        if len(self.open) >= MAX_DEPTH:
            return self.opaque(value, f"it is nested more than {MAX_DEPTH} deep")
        self.open.add(address)
        tree = self.compound(value, cls)
        self.open.remove(address)
        return tree

    def compound(self, value: Any, cls: type) -> Tree:
        if cls is list:
            return list(map(self.walk, value))
        if cls is defaultdict and value.default_factory in DEFAULT_FACTORIES.values():
            tree = {"$": "subclass", "type": name_of(cls), "value": self.walk(dict(value))}
            return tree | {"factory": value.default_factory.__name__}
        if cls is dict or cls is defaultdict:
            if "$" not in value and _ONLY_TEXT.issuperset(map(type, value)):
                return self.named(value.items())
            pairs = [[self.walk(key), self.member(key, item)] for key, item in value.items()]
            return {"$": "map", "items": pairs}
        if read_fields := _field_reader(cls):
            return {"$": "object", "type": name_of(cls), "fields": self.named(read_fields(value))}
        if tag := _SCALAR_TAGS.get(cls):
            return {"$": tag, "text": self.walk(SCALARS[tag].write(value))}
        if cls in COLLECTIONS.values():
            items = [self.walk(item) for item in value]
            unordered = cls in (set, frozenset)
            return {"$": cls.__name__, "items": sorted(items, key=dumps) if unordered else items}
        return self.uncommon(value, cls)

    def uncommon(self, value: Any, cls: type) -> Tree:
        if isinstance(value, enum.Enum):
            return {"$": "enum", "type": name_of(cls), "value": self.walk(value.value)}
        if isinstance(value, type):
            return {"$": "class", "type": name_of(value)}
        if isinstance(value, Exception):
            return {
                "$": "error",
                "type": name_of(cls),
                "items": [
                    self.walk(scrubbed(item, is_error=True) if type(item) is str else item)
                    for item in value.args
                ],
                "fields": self.named(
                    (name, scrubbed(item, is_error=True) if type(item) is str else item)
                    for name, item in vars(value).items()
                ),
            }
        numpy = sys.modules.get("numpy")
        if numpy and isinstance(value, numpy.ndarray | numpy.generic):
            if value.size > MAX_ITEMS:
                raise _TooLarge
            return {"$": "array", "dtype": str(value.dtype), "value": self.walk(value.tolist())}
        if tables.is_table(value):
            if value.size > MAX_ITEMS:
                raise _TooLarge
            return {"$": "table"} | self.walk(tables.taken_apart(value))
        for base, copy in _SUBCLASSABLE.items():
            if isinstance(value, base):
                if getattr(value, "__dict__", None) and is_user_module(cls.__module__):
                    self.problem = self.problem or f"the attributes of a {cls.__name__} are lost"
                plain = copy(value)
                return {"$": "subclass", "type": name_of(cls), "value": self.walk(plain)}
        return self.opaque(value, f"it holds a {cls.__name__}, which cannot be stored")

    def named(self, pairs: Iterable[tuple[str, Any]]) -> dict[str, Tree]:
        tree = {}
        for name, value in pairs:
            if type(name) is not str or len(name) > LONGEST_NAME or match_name(name):
                tree[name] = self.member(name, value)
            elif type(value) in _BARE:  # as `walk` would, but most values are these
                tree[name] = value
                self.items += 1
                self.characters += len(value) if type(value) is str else 0
            else:
                tree[name] = self.walk(value)
        if self.items > MAX_ITEMS or self.characters > MAX_CHARACTERS:
            raise _TooLarge
        return tree

    def member(self, name: object, value: Any) -> Tree:
        return hidden(value) if is_credential(name, value) else self.walk(value)

    def opaque(self, value: object, problem: str) -> Tree:
        self.problem = self.problem or problem
        return {"$": "opaque", "type": name_of(type(value))}


def is_model(cls: type) -> bool:
    pydantic = sys.modules.get("pydantic.main")
    return pydantic is not None and pydantic.BaseModel in cls.__mro__


def is_plain_user_class(cls: type) -> bool:
    """Whether an instance is wholly its `__dict__`, and the app's to rebuild."""
    return cls is types.SimpleNamespace or (
        cls not in (object, abc.ABC, Generic)
        and all(
            is_user_module(base.__module__) and not vars(base).get("__slots__")
            for base in cls.__mro__[:-1]
            if base not in (abc.ABC, Generic)
        )
    )


@lru_cache(maxsize=4096)
def _field_reader(cls: Any) -> Callable[[Any], Iterable[tuple[str, Any]]] | None:
    parts = parts_of(cls)
    if parts and parts.constructor:
        names = list(parts.constructor)
    elif is_model(cls):
        return _model_reader(cls)
    elif dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    elif issubclass(cls, tuple) and hasattr(cls, "_fields"):
        names = cls._fields
    elif is_plain_user_class(cls):
        return lambda value: vars(value).items()
    else:
        return None
    return lambda value: zip(names, map(getattr, repeat(value), names), strict=True)


def _model_reader(cls: Any) -> Callable[[Any], Iterable[tuple[str, Any]]]:
    """Return a reader of a pydantic model's fields, which skips empty ones that were never set."""
    optional = {
        name
        for name, field in cls.model_fields.items()
        if field.default is None or field.default_factory in (dict, list)
    }
    names = list(cls.model_fields)
    private = [name for name in private_fields(cls) if name in cls.__private_attributes__]

    def read(model: Any) -> list[tuple[str, Any]]:
        values, given = vars(model), model.__pydantic_fields_set__
        fields = [
            (name, values[name])
            for name in names
            if name in values
            and (name in given or name not in optional or not _is_nothing(values[name]))
        ] + list((model.__pydantic_extra__ or {}).items())
        held = ((name, getattr(model, name)) for name in private)
        return fields + [(name, value) for name, value in held if not _is_nothing(value)]

    return read


def _is_nothing(value: object) -> bool:
    return value is None or (type(value) in (dict, list) and not value)
