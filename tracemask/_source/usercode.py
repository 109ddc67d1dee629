"""Tests that tell the app's own code from libraries, and look-ups of the names that it uses."""

from __future__ import annotations

import gc
import json
import linecache
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import TypeVar
from urllib.parse import unquote, urlsplit
from weakref import WeakSet

from tracemask._source.untraced import untraced

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_OWN_PACKAGES = {"tracemask", "tracemask_collector", "tracemask_integrations"}
_DEMO_APP = "tracemask._demo.app"
_ASSIGNMENT = re.compile(r"\s*(?:\w+\.)*([A-Za-z_]\w*)\s*(?::[^=]+)?=[^=]")
_CALLEE = re.compile(r"([A-Za-z_][\w.]*)\(")

_installed_apps: set[str] = set()
_libraries: dict[str, object] = {}
"""The modules that are known not to be the app's, of which there may be many thousands."""
_without_span: WeakSet[CodeType] = WeakSet()
_span_entries: dict[int, CodeType] = {}
"""By address, since two code objects may be equal."""

_Function = TypeVar("_Function", bound=Callable[..., object])


def adopt(module_name: str) -> None:
    """Count a package as the app's own even though it is installed like a library."""
    if (package := module_name.partition(".")[0]) not in _installed_apps:
        _installed_apps.add(package)
        _is_user_file.cache_clear()
        _libraries.clear()
        _user_modules.cache_clear()


def adopt_local_installs() -> None:
    """Count as the app's own each package that was installed by `pip install .`.

    The dist-info of such a package names a local folder (PEP 610).
    """
    for note in (
        n for folder in sys.path for n in Path(folder).glob("*.dist-info/direct_url.json")
    ):
        with suppress(OSError, ValueError, KeyError):
            origin = json.loads(note.read_bytes())
            path = unquote(urlsplit(origin["url"]).path)
            if (
                "dir_info" in origin
                and Path(path.lstrip("/") if os.name == "nt" else path).is_dir()
            ):
                record = note.with_name("RECORD").read_text(encoding="utf-8")
                for package in set(re.findall(r"^\w+(?=/|\.py,)", record, re.MULTILINE)):
                    adopt(package)


# Above any count of loaded modules: a pass over more than it holds would miss every time.
@lru_cache(maxsize=65_536)
def _is_user_file(module_name: str, file: str) -> bool:
    package = module_name.partition(".")[0]
    if module_name == _DEMO_APP:
        return True
    if package in _OWN_PACKAGES:
        return False
    if package in _installed_apps:
        return True
    if not file:
        return package == "__main__"
    installed = "site-packages" in file or "dist-packages" in file
    if installed or file.startswith((_STANDARD_LIBRARY, "<frozen")):
        return False
    with untraced():
        return not _is_of_a_distribution(module_name, Path(file))


def _is_of_a_distribution(module_name: str, file: Path) -> bool:
    """Whether an installer put this file in a plain folder, as `pip install --target` does.

    A bundle may have lost its metadata, so an exact copy of a file from an index counts too.
    """
    depth = module_name.count(".") + (file.name == "__init__.py")
    with suppress(OSError, ValueError, IndexError):
        root = file.parents[depth]
        name = file.relative_to(root).as_posix()
        if name in _installed_in(root):
            return True
        for folder in map(Path, sys.path):
            if folder != root and (original := folder / name).is_file():
                text = file.read_bytes()
                if text.strip() and text == original.read_bytes():
                    return _installed_in(folder).get(name, False)
    return False


@lru_cache(maxsize=64)
def _installed_in(folder: Path) -> dict[str, bool]:
    """The modules that installers list in `folder`, and whether each came from an index."""
    files: dict[str, bool] = {}
    for record in folder.glob("*.dist-info/RECORD"):
        names = re.findall(r"^[^,\n]+\.py(?=,)", record.read_text(encoding="utf-8"), re.MULTILINE)
        files |= dict.fromkeys(names, not record.with_name("direct_url.json").exists())
    return files


def is_user_module(name: str) -> bool:
    module = sys.modules.get(name)
    if module is None:
        return True  # loaded from a path, and never registered
    if _libraries.get(name) is module:
        return False
    if type(module) is ModuleType:
        file = module.__dict__.get("__file__")
    elif issubclass(type(module), ModuleType):  # cffi's libraries only claim to be modules
        # Not getattr or vars: either would make a lazy module import itself.
        file = object.__getattribute__(module, "__dict__").get("__file__")
    else:
        return False
    is_own = _is_user_file(name, file if isinstance(file, str) else "")
    if file and not is_own:
        _libraries[name] = module
    return is_own


def is_user_frame(frame: FrameType) -> bool:
    return _is_user_file(frame.f_globals.get("__name__", ""), frame.f_code.co_filename)


def span_entry(function: _Function) -> _Function:
    """Mark a function that runs the body of a span. A walk up the stack ends at its frames."""
    _span_entries[object.__hash__(function.__code__)] = function.__code__
    return function


def is_span_entry(frame: FrameType) -> bool:
    return object.__hash__(frame.f_code) in _span_entries


def user_frames() -> Iterator[FrameType]:
    """The app's frames on this stack, innermost first, up to the enclosing component."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_span_entry(frame):
        if is_user_frame(frame):
            yield frame
        frame = frame.f_back


def stacks_by_thread() -> dict[int, list[FrameType]]:
    """Each thread's frames, innermost first, by its ident."""
    # In Python 3.11 a collection during the walk can let a thread go on, and free its frames.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        stacks: dict[int, list[FrameType]] = {}
        for ident, top in sys._current_frames().items():
            stack = stacks[ident] = [top]
            while caller := stack[-1].f_back:
                stack.append(caller)
        return stacks
    finally:
        if was_collecting:
            gc.enable()


def callers() -> Iterator[FrameType]:
    """Yield the app's frames that led to the span that is being opened, innermost first.

    Like `user_frames`, it stops at the enclosing component. It stays within the running task.
    """
    frame: FrameType | None = sys._getframe(1)
    is_opening = True
    while frame is not None and (module := frame.f_globals.get("__name__", "")) != "asyncio.events":
        is_opening = is_opening and module.partition(".")[0] in _OWN_PACKAGES
        if not is_opening or module == _DEMO_APP:
            code = frame.f_code  # once, as each look calls every audit hook
            if not is_opening and object.__hash__(code) in _span_entries:
                return
            if _is_user_file(module, code.co_filename):
                yield frame
        frame = frame.f_back


def names_its_calls(function: Callable[..., object]) -> None:
    """Have `call_site` name the calls inside `function` after it.

    This is for a function that a framework runs, and that has no span to give its calls a name.
    """
    _without_span.add(function.__code__)


def call_site() -> list[str]:
    """Names for the current call: the variable that it fills, then the functions on the way.

    A function that makes the same call in several places adds the variable that this one fills.
    """
    frames = [frame for frame in user_frames() if frame.f_code.co_name.isidentifier()]
    if not frames:
        return []
    outermost = frames.pop()
    assigned = _ASSIGNMENT.match(
        linecache.getline(outermost.f_code.co_filename, outermost.f_lineno)
    )
    names = [outermost.f_code.co_name] if outermost.f_code in _without_span else []
    names += [assigned[1]] if assigned else []
    for frame in reversed(frames):
        code = frame.f_code
        variable = _twins_variable(code.co_filename, code, frame.f_lineno)
        names += [code.co_name, variable] if variable else [code.co_name]
    return list(dict.fromkeys(names))


@lru_cache(maxsize=4096)
def _twins_variable(file: str, code: CodeType, line: int) -> str | None:
    """The variable that this line fills with a call, if another line makes that call too."""
    text = linecache.getline(file, line)
    if not (assigned := _ASSIGNMENT.match(text)):
        return None
    others = (number for _, _, number in code.co_lines() if number and number != line)
    callees = {name for each in others for name in _CALLEE.findall(linecache.getline(file, each))}
    return assigned[1] if callees.intersection(_CALLEE.findall(text)[:1]) else None


def variable_holding(value: object) -> str | None:
    """The module-level variable, or key of one, under which the app keeps `value`."""
    for module in user_modules():
        for name, held in list(vars(module).items()):
            if name.startswith("__") or not name.strip("_0123456789"):
                continue
            if held is value:
                return name
            if type(held) in (dict, list, tuple) and len(held) <= 64:
                for key, item in list(held.items() if type(held) is dict else enumerate(held)):
                    if item is value:
                        return key if isinstance(key, str) else f"{name}.{key}"
    return None


def user_modules() -> list[ModuleType]:
    return _user_modules(len(sys.modules))


def last_edit_ns() -> int:
    """When a file of the app's loaded modules was last changed, or 0 if it has none."""
    files = (Path(file) for each in user_modules() if (file := vars(each).get("__file__")))
    return max((file.stat().st_mtime_ns for file in files if file.exists()), default=0)


def forget_modules() -> None:
    """Clear the cached list of the app's modules.

    The cache goes by the number of modules, which stays the same when one is imported anew.
    """
    _user_modules.cache_clear()


@lru_cache(maxsize=1)
def _user_modules(_module_count: int) -> list[ModuleType]:
    others = [(n, m) for n, m in sys.modules.copy().items() if _libraries.get(n) is not m]
    modules = {stable_module_name(n): m for n, m in others if is_user_module(n)}
    return [module for _, module in sorted(modules.items()) if isinstance(module, ModuleType)]


def stable_module_name(name: str) -> str:
    """Return a module's name, with `__main__` replaced by the name of its file.

    A script is `__main__` when it is run, and has its file's name when it is audited.
    """
    if name == "__main__" and (file := getattr(sys.modules.get(name), "__file__", None)):
        return Path(file).stem
    return name
