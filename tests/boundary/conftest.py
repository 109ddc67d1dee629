"""A real PostgreSQL and a real Redis on loopback, each started once."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest
from kit import until


def _program(name):
    found = shutil.which(name) or max(
        Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None
    )
    if found is None:
        (pytest.fail if os.getenv("NEEDS_SERVERS") else pytest.skip)(f"{name} is not installed")
    return str(found)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _succeeds(attempt):
    try:
        return attempt()
    except Exception:
        return False


@pytest.fixture(scope="session")
def redis_port():
    redis, port = pytest.importorskip("redis"), _free_port()
    line = [_program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as server:
        try:
            until(lambda: _succeeds(redis.Redis("127.0.0.1", port, retry=None).ping))
            yield port
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def postgresql_server():
    psycopg, port = pytest.importorskip("psycopg"), _free_port()
    initdb, postgres = _program("initdb"), _program("postgres")
    with tempfile.TemporaryDirectory() as folder:
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": folder}
        if os.geteuid() == 0:  # which PostgreSQL refuses to run as
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        subprocess.run([initdb, "-D.", "-Utest", "-Atrust", "-EUTF8", "-N"], check=True, **options)
        line = [postgres, "-D.", "-F", "-h127.0.0.1", f"-p{port}", "-k", ""]
        with subprocess.Popen(line, **options) as server:
            try:
                url = f"postgresql://test@127.0.0.1:{port}"
                with until(lambda: _succeeds(lambda: psycopg.connect(f"{url}/postgres"))) as admin:
                    admin.autocommit = True
                    yield url, admin
            finally:
                server.send_signal(3)  # at once, whoever is still connected


@pytest.fixture
def postgresql(postgresql_server):
    """The URL of an empty database."""
    url, admin = postgresql_server
    name = f"shop_{uuid.uuid4().hex[:8]}"
    admin.execute(f"CREATE DATABASE {name}")
    return f"{url}/{name}"
