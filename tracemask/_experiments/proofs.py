"""Running the adapters' bite-proofs, and caching each pass for this code and these versions."""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import platformdirs
from pydantic import TypeAdapter, ValidationError

from tracemask._report.results import Proof
from tracemask._source.digests import package_digest
from tracemask._tracing.patching import adapters
from tracemask._tracing.patching.releases import version_of
from tracemask._values.names import suggest
from tracemask_collector.errors import UsageError

QUIET_ENVIRONMENT = {
    "ANONYMIZED_TELEMETRY": "False",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}
"""Turns off the frameworks' own telemetry, and the downloads that they make on a first call."""

_TIMEOUT_SECONDS = 300


def installed_adapters() -> list[str]:
    """Return the names of the adapters whose framework is installed, or that need none."""
    return [
        name
        for name, adapter in adapters.adapters().items()
        if not adapter.packages or any(map(version_of, adapter.packages))
    ]


def prove(names: Iterable[str], *, fresh: bool = False) -> list[Proof]:
    """Return each named adapter's bite-proof result. A cached pass is reused unless `fresh`."""
    names = sorted(set(names))
    known = adapters.adapters()
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"There is no adapter {unknown[0]!r}. {suggest(unknown[0], known)}")
    proofs = {} if fresh else {name: proof for name in names if (proof := _cached(name))}
    for proof in _run([name for name in names if name not in proofs]):
        proofs[proof.adapter] = proof
        # A failure is not kept, as its cause may be passing; nor is a read-only cache an error.
        with suppress(OSError):
            file = _cache_file(proof.adapter)
            file.unlink(missing_ok=True)
            if proof.passed:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(proof.model_dump_json(), encoding="utf-8")
    return [proofs[name] for name in names]


def _cached(name: str) -> Proof | None:
    try:
        proof = Proof.model_validate_json(_cache_file(name).read_bytes())
    except (OSError, ValidationError):
        return None
    return proof.model_copy(update={"cached": True})


def _run(names: list[str]) -> list[Proof]:
    """Run these adapters' bite-proofs in a subprocess. If it gives no results, all fail."""
    if not names:
        return []
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment |= QUIET_ENVIRONMENT
    if search_path := environment.get("PYTHONPATH"):
        folders = (str(Path(folder).absolute()) for folder in search_path.split(os.pathsep))
        environment["PYTHONPATH"] = os.pathsep.join(folders)
    # In an empty folder, so that neither the user's .env nor their modules get in.
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        try:
            output = subprocess.run(
                [sys.executable, "-m", "tracemask_bite_proofs", str(results), *names],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
            ).stderr.decode(errors="replace")
        except subprocess.TimeoutExpired:
            output = f"it took more than {_TIMEOUT_SECONDS} s"
        if results.exists():
            return TypeAdapter(list[Proof]).validate_json(results.read_bytes())
    failure = "the proof did not finish: " + output.strip().rpartition("\n")[2]
    return [Proof(adapter=name, probes=0, failures=[failure], seconds=0) for name in names]


def _cache_file(name: str) -> Path:
    folder = os.getenv("TRACEMASK_CACHE") or platformdirs.user_cache_dir("tracemask")
    return Path(folder, "proofs", f"{name}-{_fingerprint(name)}.json")


@cache
def _fingerprint(name: str) -> str:
    """Return a digest of the code and versions that an adapter's proof depends on.

    It covers whole packages, since an adapter or a probe may use any module beside it.
    """
    own = {
        entry.module.partition(".")[0]
        for group in ("tracemask.integrations", "tracemask.bite_proofs")
        for entry in metadata.entry_points(group=group, name=name)
    }
    code = map(package_digest, sorted(own | {"tracemask", "tracemask_bite_proofs"}))
    versions = map(version_of, ["wrapt", *adapters.adapters()[name].packages])
    return hashlib.sha256(repr([sys.version, *versions, *code]).encode()).hexdigest()[:16]
