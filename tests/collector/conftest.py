import asyncio
import queue
import threading
from contextlib import ExitStack, contextmanager

import grpc
import httpx
import pytest

from tracemask_collector.server.running import Collector
from tracemask_collector.store import Store

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


class Client:
    def __init__(self, http, rpc, closing):
        self.url, self.rpc = f"http://{http}", rpc
        self.http = closing.enter_context(httpx.Client(base_url=self.url, timeout=60, verify=False))
        if rpc:
            self.call = closing.enter_context(grpc.insecure_channel(rpc)).unary_unary(EXPORT)

    def post(self, body, media="application/x-protobuf", **headers):
        headers = {key.replace("_", "-"): value for key, value in headers.items()}
        return self.http.post("/v1/traces", content=body, headers={"content-type": media} | headers)

    def code(self, body, **options):
        """The status of a gRPC call."""
        try:
            self.call(body, timeout=60, **options)
        except grpc.RpcError as error:
            return error.code().name
        return "OK"


@contextmanager
def in_thread(collector):
    ready, stop = queue.Queue(), asyncio.Event()

    async def serve():
        try:
            await collector.serve(lambda *at: ready.put((asyncio.get_running_loop(), at)), stop)
        except Exception as error:
            ready.put((None, error))

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    loop, result = ready.get(timeout=60)
    if loop is None:
        raise result
    try:
        yield result
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()


@pytest.fixture
def serve():
    """Starts a collector on free ports and the default store, and returns a client of it."""
    with ExitStack() as closing:

        def start(**options):
            settings = {"host": "127.0.0.1", "port": 0, "grpc_port": 0} | options
            collector = Collector(Store(".tracemask"), **settings)
            return Client(*closing.enter_context(in_thread(collector)), closing)

        yield start
