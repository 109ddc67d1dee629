"""Loading `app.py:answer` or `package.module:name`."""

from __future__ import annotations

import gc
import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from tracemask._apps.calling import App
from tracemask._source.usercode import adopt
from tracemask._tracing.context import Process
from tracemask._tracing.patching import adapters
from tracemask._values.names import suggest
from tracemask_collector.errors import UsageError

_ALLOCATIONS = 20_000
"""Between two garbage collections. At Python's usual 700, they take a tenth of a command's time."""


def take_over(target: str) -> App:
    return app_at(target, load_exclusively(target))


def load_exclusively(target: str) -> Any:
    """Install the adapters and load `target`, in a process that will run it only for tracemask."""
    adapters.install()
    found = load(target)
    Process.exclusive = True
    gc.set_threshold(_ALLOCATIONS)
    Process.start_run = None  # the app may call `instrument`; what we run is stored our way
    return found


def app_at(target: str, found: Any) -> App:
    source, _, name = target.rpartition(":")
    module = Path(source).stem if source.endswith(".py") else source.rpartition(".")[2]
    app = App(found, f"{module}:{name}")
    app.target = target
    return app


def load(target: str) -> Any:
    source, _, name = target.rpartition(":")
    if not source or not name:
        raise UsageError(f"Name the function or object too, as in {target.rstrip(':')}:answer.")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    arguments, sys.argv = sys.argv, [source]  # a script may parse them when it is imported
    try:
        found: Any = _import_file(Path(source)) if source.endswith(".py") else _import(source)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"{source} does not import: {_describe(error)}. tracemask needs the app's own packages "
            "and keys, so run it where the app runs."
        ) from None
    finally:
        sys.argv = arguments
    for part in name.split("."):
        if not hasattr(found, part):
            public = [attribute for attribute in dir(found) if not attribute.startswith("_")]
            raise UsageError(f"{source} has no {part!r}. {suggest(part, public)}")
        found = getattr(found, part)
    return found


def _import(module: str) -> ModuleType:
    adopt(module)
    return importlib.import_module(module)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UsageError(
            f"There is no file {path} under {Path.cwd()}. Name an app as app.py:answer."
        )
    path = path.resolve()
    folder, name = path.parent, path.stem
    sys.path.insert(0, str(folder))  # as `python app.py` would
    if (folder / "__init__.py").exists():
        while (folder / "__init__.py").exists():
            folder, name = folder.parent, f"{folder.name}.{name}"
        sys.path.insert(0, str(folder))
        return importlib.import_module(name)
    if loaded := sys.modules.get(name):
        if getattr(loaded, "__file__", None) == str(path):
            return loaded
        name = f"{name}_app"  # a file called email.py must not replace the library's
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.name == "<module>"]
    where = f" ({Path(own[0].filename).name}, line {own[0].lineno})" if own else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())}{where}"
