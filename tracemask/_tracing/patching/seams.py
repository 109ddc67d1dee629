"""Seams: the places where a library is patched, as soon as it is imported, and undoably."""

from __future__ import annotations

import inspect
import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial, reduce, wraps
from types import FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakSet

from tracemask._llm.dialects import Dialect
from tracemask._source.locations import user_function
from tracemask._source.usercode import is_user_module
from tracemask._tracing.calls import Call, Form, Wrapper, form_of
from tracemask._tracing.context import Process, active_run, current_frame, is_unsampled
from tracemask._tracing.interceptor import intercept, is_tracing
from tracemask._tracing.model_calls import ModelCall
from tracemask._tracing.patching.entries import LEFT_OUT, Entry, sampled
from tracemask._tracing.patching.releases import is_release, lacks_module, version_of
from tracemask._tracing.runs import contain, open_frame
from tracemask._values.classes import subclasses

sabotaged_seams: set[str] = set()
"""Seams that a bite-proof has switched off, to see its own check fail."""


@dataclass(frozen=True)
class Seam:
    """A function or method to patch. Give either `describe` or `wrapper`."""

    module: str
    target: str
    """"function" or "Class.method"."""
    describe: Callable[..., Call | None] | None = None
    """Called as the target is, with the instance (or None) first. None lets the call be."""
    wrapper: Wrapper | None = None
    """For full control: `wrapper(wrapped, instance, args, kwargs)`, called only while tracing."""
    subclasses: bool = False
    """Patch every override too, in subclasses present and future."""
    form: Form | None = None
    """What the target returns, where its definition does not show it."""
    entry: Entry | None = None
    """Give it where a call may start a trace, so that one which sampling leaves out is cheap."""
    unsampled: bool = False
    """Call `wrapper` inside a trace that sampling left out, too."""
    dialect: Dialect | None = None
    """With `describe`, for a model: how its arguments spell a request, which can then be edited."""
    always: bool = False
    """Call `wrapper` outside any trace too. Such a seam is not patched for `instrument` alone."""
    releases: str | None = None
    """Those that need it, as in "crewai>=1.10", if not all do."""
    only_permits: bool = False
    """It only tells `oversight` of harmless traffic. It fails safe, and so needs no probe."""

    @property
    def applies(self) -> bool:
        """Whether the installed release of the library needs this seam."""
        return self.releases is None or is_release(self.releases)

    @property
    def name(self) -> str:
        return f"{self.module}:{self.target}"


class Patches:
    """The patches of one installation, each applied when its module is imported, and their undo."""

    def __init__(self) -> None:
        self.moved: dict[str, list[str]] = {}
        """Per adapter, the seams that do not fit the installed library, and so are off."""
        self.frameworks: dict[str, Sequence[str]] = {}
        """The adapters that lean on a framework's private names, with its distributions."""
        self.can_replay = False
        """Whether the seams that are always called are in place."""
        self._undo = ExitStack()
        self._beneath: dict[int, Callable[..., Any]] = {}
        self.scanned: WeakSet[Any] = WeakSet()
        """The app's functions whose native objects have been given seams."""
        self._wrapped: set[tuple[type, str]] = set()
        self._active = True
        self._lock = threading.RLock()

    def add(self, adapter: str, seam: Seam) -> None:
        """Patch a seam as soon as its module is imported, or now if it already is."""
        import wrapt  # here, to keep `import tracemask` quick

        wrapt.register_post_import_hook(partial(self._apply, adapter, seam), seam.module)
        if adapter in self.frameworks:  # a module that has moved is never imported
            top = seam.module.partition(".")[0]
            wrapt.register_post_import_hook(partial(self._look_for, adapter, seam), top)

    def wrap_once(self, owner: type, method: str, wrapper: Wrapper) -> None:
        """Patch a method of a class that no adapter names, unless it has been already."""
        from tracemask._tracing.patching.c_types import make_mutable
        from tracemask._tracing.patching.wrappers import FunctionWrapper

        with self._lock:
            if (owner, method) not in self._wrapped:
                self._wrapped.add((owner, method))
                make_mutable(owner)
                self._replace(owner, method, FunctionWrapper(vars(owner)[method], wrapper))

    def undo(self) -> None:
        with self._lock:
            self._active = False
            self._undo.close()

    def _apply(self, adapter: str, seam: Seam, module: ModuleType) -> None:
        *owners, attribute = seam.target.split(".")
        with self._lock:
            if not self._active or not seam.applies:
                return
            try:
                owner: Any = reduce(getattr, owners, module)
                getattr(owner, attribute)
                if seam.subclasses:
                    self._patch_family(adapter, seam, owner, attribute)
                else:
                    self._patch(adapter, seam, owner, attribute)
            except Exception as fault:
                self._turn_off(adapter, seam, fault)

    def _look_for(self, adapter: str, seam: Seam, top: ModuleType) -> None:
        is_namesake = getattr(top, "__file__", None) and is_user_module(top.__name__)
        if self._active and not is_namesake and lacks_module(top, seam.module) and seam.applies:
            self._turn_off(adapter, seam, ModuleNotFoundError(f"no module {seam.module}"))

    def _turn_off(self, adapter: str, seam: Seam, fault: Exception) -> None:
        """Switch off a seam that does not fit the installed library.

        Only an adapter's first misfit is logged. `tracemask prove` lists them all.
        """
        with self._lock:
            moved = self.moved.setdefault(adapter, [])
            if not moved:
                known = ((name, version_of(name)) for name in self.frameworks.get(adapter, ()))
                logging.getLogger("tracemask").warning(
                    "tracemask's seam %s does not fit %s (%s), and is off. The app goes on, but "
                    "cannot be audited; see docs/frameworks.md.",
                    seam.name,
                    ", ".join(f"{name} {at}" for name, at in known if at) or "this version",
                    str(fault).partition("\n")[0],
                )
            if seam.name not in moved:
                moved.append(seam.name)

    def _guarded(self, adapter: str, seam: Seam, act: Wrapper) -> Wrapper:
        """Wrap `act`, so that a misfit turns the seam off and the app goes on.

        No replay goes on with one of the adapter's seams off: it might have withheld a write.
        """
        from tracemask._tracing.patching.misfits import guarded

        safe = guarded(act, partial(self._turn_off, adapter, seam)) if seam.wrapper else act

        def call(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
            moved = self.moved.get(adapter, ())
            if (run := active_run()) and run.replaying:
                if moved:
                    run.stop(f"the seam {moved[0]} has moved, so a replay might repeat a write")
                return act(wrapped, instance, args, kwargs)
            if seam.name in moved:
                return wrapped(*args, **kwargs)
            return safe(wrapped, instance, args, kwargs)

        return call

    def _patch_family(self, adapter: str, seam: Seam, base: Any, attribute: str) -> None:
        def patch_override(cls: type) -> None:
            if callable(vars(cls).get(attribute)):
                self._patch(adapter, seam, cls, attribute)

        inherited = vars(base).get("__init_subclass__")

        def on_subclass(cls: Any, /, **kwargs: Any) -> None:
            if inherited is None:
                super(base, cls).__init_subclass__(**kwargs)
            else:
                inherited.__get__(None, cls)(**kwargs)
            if self._active:
                patch_override(cls)

        for cls in subclasses(base):
            patch_override(cls)
        self._replace(base, "__init_subclass__", classmethod(on_subclass))

    def _patch(self, adapter: str, seam: Seam, owner: Any, attribute: str) -> None:
        from tracemask._tracing.patching.c_types import make_mutable
        from tracemask._tracing.patching.wrappers import FunctionWrapper

        if isinstance(owner, type):
            make_mutable(owner)
        original = inspect.getattr_static(owner, attribute)
        name, form = seam.name, seam.form or form_of(original)
        act = seam.wrapper or partial(_describe, adapter, seam, form)
        checked = self._guarded(adapter, seam, act) if adapter in self.frameworks else act
        is_wanted = _is_in_any_trace if seam.unsampled else is_tracing
        skipped_in = object() if seam.unsampled else LEFT_OUT
        # Where two seams share a method, an unsampled call skips both at once.
        bare = self._beneath.get(id(original), original)

        def traced(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
            if bare is not original:
                wrapped = original.__get__(instance, owner)
            if (seam.always or is_wanted()) and self._active and name not in sabotaged_seams:
                needs_check = seam.wrapper or adapter in self.moved
                return (checked if needs_check else act)(wrapped, instance, args, kwargs)
            return wrapped(*args, **kwargs)

        wrapper = sampled(traced, form, seam.entry) if seam.entry else traced

        is_outermost = seam.entry and seam.entry.outermost

        def method(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
            if (frame := open_frame.get()) is skipped_in:
                return bare(instance, *args, **kwargs)
            if is_outermost and frame and frame.records and _is_only_recorded(frame):
                return original(instance, *args, **kwargs)
            return wrapper(MethodType(bare, instance), instance, args, kwargs)

        # A proxy costs four times as much to call, but a plain function can only stand for one.
        is_method = type(bare) is FunctionType and isinstance(owner, type)
        is_plain = is_method and form_of(bare) == "value"
        patch = wraps(bare)(method) if is_plain else FunctionWrapper(bare, wrapper)
        if is_method and not seam.unsampled:
            self._beneath[id(patch)] = bare
        self._replace(owner, attribute, patch)

    def _replace(self, owner: Any, attribute: str, replacement: object) -> None:
        original = vars(owner).get(attribute)
        setattr(owner, attribute, replacement)

        @self._undo.callback
        def restore() -> None:
            # If another tool has patched over ours, ours stays beneath it and does nothing.
            if vars(owner).get(attribute) is not replacement:
                return
            if original is None:
                delattr(owner, attribute)
            else:
                setattr(owner, attribute, original)


def _is_only_recorded(frame: Any) -> bool:
    """Whether this is background recording: no replay, and no process that runs the app for us."""
    return not (frame.run.replaying or Process.exclusive)


def _is_in_any_trace() -> bool:
    """Whether calls here are traced, or are inside a call that sampling left out."""
    return is_tracing() or is_unsampled()


def _describe(
    adapter: str, seam: Seam, form: Form, wrapped: Any, instance: Any, args: Any, kwargs: Any
) -> Any:
    """Wrap a seam that has `describe`: build its `Call`, and pass that to the interceptor."""
    assert seam.describe is not None
    parent = current_frame()
    call = None
    model = seam.dialect and ModelCall(wrapped, instance, args, kwargs, seam.describe, seam.dialect)
    # An override that calls super(), or an async method that calls its sync twin, is one call.
    is_reentry = (
        seam.subclasses
        and parent is not None
        and parent.call.target is instance
        and parent.call.adapter == adapter
    )
    try:
        if not is_reentry:
            call = model.described() if model else seam.describe(instance, *args, **kwargs)
    except Exception as fault:
        contain(fault, seam.name, parent.run if parent else None)
    if call is None:
        return model() if model else wrapped(*args, **kwargs)
    call.adapter = adapter
    if call.target is None:
        call.target = instance
    if seam.subclasses and call.kind != "model":
        call.function = call.function or user_function(wrapped)
    if seam.subclasses and not call.bodies and user_function(wrapped):
        call.bodies = (wrapped,)
    return intercept(call, model or partial(wrapped, *args, **kwargs), form)
