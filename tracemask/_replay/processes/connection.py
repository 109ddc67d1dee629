"""The audit's end of a Dask cluster: sending jobs out, and answering the hosts' questions."""

from __future__ import annotations

import logging
import os
import pickle
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from tracemask._replay.jobs import Played
from tracemask._replay.processes import relay, same_code
from tracemask._replay.processes.messages import Assignment, Remote, Setup
from tracemask._replay.processes.naming import import_path
from tracemask._replay.settings import ReplaySettings
from tracemask._tracing.runs import describe_error
from tracemask_collector.errors import UsageError
from tracemask_collector.secrets.digests import KEY_VARIABLE, current_key

_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 60
_ATTEMPTS = 3


class Unfit(Exception):
    """A worker's replays cannot be trusted. The message follows "The worker at ADDRESS"."""


class Desk:
    """Answers the questions that a host sends to the audit. Each question names a method."""

    def check_installation(self, versions: Mapping[str, str], code: Mapping[str, str]) -> None:
        """Raise `Unfit` if the host's package versions or tracemask code differ from ours."""
        if difference := same_code.installation_difference(versions, code):
            raise Unfit(f"{difference}, so the bite-proofs do not hold for it. Install the same")

    def check_app(self, modules: Mapping[str, str]) -> None:
        """Raise `Unfit` if the host's digests of the app's modules differ from ours."""
        if difference := same_code.app_difference(modules):
            raise Unfit(f"{difference}. Give it the same copy of the app")


def setup_for(
    target: str, settings: ReplaySettings, environment: Mapping[str, str], *, is_cold: bool = False
) -> Setup:
    """Gather what a host needs in order to load the app named by `target`.

    `environment`: defaults for the processes that run the app.
    """
    audit_paraphrases = callable(settings.paraphraser)
    return Setup(
        target,
        str(Path.cwd()),
        import_path(target),
        {**environment, KEY_VARIABLE: current_key()},  # or a password would look changed there
        settings.without_functions(),
        audit_paraphrases,
        is_cold,
    )


@contextmanager
def connect(
    remote: Remote, settings: ReplaySettings, environment: Mapping[str, str]
) -> Iterator[Cluster]:
    """Connect to the scheduler for a `with` block, and check that each worker can load the app."""
    setup = setup_for(remote.target, settings, environment)
    address = remote.scheduler
    with _client(address) as client, closing(Cluster(client, address, setup)) as cluster:
        cluster.try_each_worker()
        yield cluster


@contextmanager
def _client(address: str) -> Iterator[Any]:
    """Open a Dask client for a `with` block. Raises `UsageError` if it cannot connect."""
    try:
        from distributed import Client, Security
        from distributed.comm import get_address_host_port
    except ImportError:
        raise UsageError("A scheduler needs Dask: pip install distributed cloudpickle") from None
    # Checked here, since a Client that is given a bad address holds up Python's exit.
    try:
        host, port = get_address_host_port(address)
    except (ValueError, NotImplementedError):
        host, port = "", 0
    if not (host and 0 < port < 65536) and not address.startswith("inproc://"):
        raise UsageError(f"The scheduler should be like tcp://127.0.0.1:8786, not {address!r}.")
    if address.startswith("tls://") and not Security().tls_ca_file:
        raise UsageError(f"{address} needs certificates, under distributed.comm.tls of Dask.")
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        why = _first_line(error)
        raise UsageError(
            f"Cannot reach a Dask scheduler at {address} ({why}). Start one with `dask scheduler`."
        ) from None
    try:
        yield client
    finally:
        # Closed while it tries to reconnect, it logs a traceback of what our sentence has said.
        log = logging.getLogger("distributed.client")
        was_disabled, log.disabled = log.disabled, True
        try:
            client.close()
        finally:
            log.disabled = was_disabled


class Cluster:
    """A connection to a Dask scheduler, for one command. Its first failure ends every job."""

    def __init__(self, client: Any, address: str, setup: Setup) -> None:
        from distributed import Queue

        self.threads = 0
        self._client = client
        self._address = address
        self._setup = setup
        self._name = f"tracemask-{os.urandom(8).hex()}"
        self._desks: dict[str, Desk] = {}
        self._failure: str | None = None
        """Once set, it ends every job, and so the audit."""
        self._questions = Queue(self._name, client)
        threading.Thread(target=self._listen, name="tracemask-desk", daemon=True).start()

    def try_each_worker(self) -> None:
        """Have each worker load the app. One that joins later is checked at its first job."""
        with self._explaining():
            deadline = time.monotonic() + _WORKERLESS_SECONDS
            while not (threads := self._client.nthreads()):
                self._require_time_left(deadline)
                time.sleep(0.2)
        self.threads = sum(threads.values())
        with ThreadPoolExecutor(len(threads)) as pool:
            list(pool.map(lambda worker: self.run(None, Desk(), worker), threads))

    def run(
        self, assignment: Assignment | None, desk: Desk, prefer: str | None = None
    ) -> tuple[str, Played]:
        """Play a job on some worker, and return its address with the result.

        Dask itself starts a job again when its worker is lost. We do so when only the host is.
        """
        import cloudpickle

        message = pickle.dumps((self._setup, cloudpickle.dumps(assignment)))
        for _ in range(_ATTEMPTS):
            worker, ending, body = self._attempt(message, desk, prefer)
            if ending != "crashed":
                break
        if ending == "crashed":
            self.reject(
                worker,
                f"lost the process that runs the app (exit code {body.decode()}), in the last of "
                f"{_ATTEMPTS} attempts at one replay. Its log may say why",
            )
        if ending == "refused":
            self.reject(worker, body.decode())
        return worker, pickle.loads(body)

    def _attempt(
        self, message: bytes, desk: Desk, prefer: str | None
    ) -> tuple[str, relay.Ending, bytes]:
        ticket = os.urandom(8).hex()
        self._desks[ticket] = desk
        try:
            with self._explaining():
                future = self._client.submit(
                    relay.relay,
                    self._name,
                    ticket,
                    message,
                    key=f"tracemask_replay-{ticket}",
                    workers=prefer and [prefer],
                    allow_other_workers=prefer is not None,
                )
                result: tuple[str, relay.Ending, bytes] = self._wait_for(future)
                return result
        finally:
            del self._desks[ticket]

    def _wait_for(self, future: Any) -> Any:
        deadline = time.monotonic() + _WORKERLESS_SECONDS
        while self._failure is None:
            try:
                return future.result(timeout=2)
            except TimeoutError:
                if future.status == "error":
                    raise
            if self._client.nthreads():
                deadline = time.monotonic() + _WORKERLESS_SECONDS
            self._require_time_left(deadline)
        return None

    def _require_time_left(self, deadline: float) -> None:
        if time.monotonic() > deadline:
            self._fail(
                f"The scheduler at {self._address} has had no worker for {_WORKERLESS_SECONDS} s."
            )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Whatever goes wrong in the cluster ends the audit. It is never a replay's outcome."""
        from distributed import KilledWorker

        if self._failure is not None:
            self._fail(self._failure)
        try:
            yield
        except UsageError as error:
            self._fail(str(error))
        except KilledWorker:
            self._fail("Every worker that took up one replay was lost. Their logs may say why.")
        except Exception as error:
            if self._client.status != "running" or isinstance(error, OSError | CancelledError):
                self._lose_scheduler()
            self._fail(
                f"The cluster at {self._address} cannot run a replay ({_first_line(error)}). The "
                "scheduler and the workers need the same tracemask and Dask as this machine."
            )
        if self._failure is not None:
            self._fail(self._failure)

    def _lose_scheduler(self) -> NoReturn:
        self._fail(
            f"Lost the scheduler at {self._address}. Every reply in the store is kept: run the "
            "audit again to resume."
        )

    def reject(self, worker: str, why: str) -> NoReturn:
        """End the audit with a `UsageError` that says what is wrong with this worker."""
        self._fail(f"The worker at {worker} {why}.")

    def _fail(self, sentence: str) -> NoReturn:
        self._failure = self._failure or sentence
        raise UsageError(self._failure) from None

    def _listen(self) -> None:
        with suppress(UsageError), ThreadPoolExecutor(16) as pool:
            try:
                while question := self._questions.get():
                    pool.submit(self._answer, *question)
            except Exception:
                self._lose_scheduler()

    def _answer(self, ticket: str, worker: str, reply_to: str, question: bytes) -> None:
        """Answer a host's question. None stops a host that is unfit, or was given up for lost."""
        from distributed import Queue

        answer = None
        desk = self._desks.get(ticket)
        try:
            if desk is not None and self._failure is None:
                method, arguments = pickle.loads(question)
                answer = pickle.dumps(getattr(desk, method)(*arguments))
        except Unfit as why:
            self.reject(worker, str(why))
        except Exception as error:
            self._fail(str(error) if isinstance(error, UsageError) else _first_line(error))
        finally:
            with closing(Queue(reply_to, self._client)) as answers:
                answers.put(answer)

    def close(self) -> None:
        """End every job, stop answering questions, and have the workers end their idle hosts."""
        self._failure = self._failure or "The audit has ended."
        if self._client.status == "running":
            with suppress(Exception), closing(self._questions):
                self._questions.put(None)
                self._client.run(relay.dismiss, self._name, on_error="ignore", callback_timeout=10)


def _first_line(error: BaseException) -> str:
    return describe_error(error).partition("\n")[0].rstrip(".: ")
