"""Wire the service together, and keep its processes running."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import ExitStack
from multiprocessing.process import BaseProcess
from pathlib import Path

from monitor.cli.logs import configure_logs
from monitor.cli.notifying import notifying
from monitor.cli.page_sources import page_sources
from monitor.config.settings import Settings, load_settings
from monitor.core.errors import MonitorError
from monitor.export.registry import StatusRegistry
from monitor.export.server import serve
from monitor.pipeline.budget import MemoryBudget
from monitor.stream.client.connect import connect
from monitor.stream.incidents.indexer import Indexer
from monitor.stream.runtime.context import open_context
from monitor.stream.runtime.worker import Worker

log = logging.getLogger(__name__)


def serve_monitor(
    settings: Settings,
    stop: threading.Event,
    registry: StatusRegistry | None = None,
    number: int = 0,
    workers: int = 1,
) -> None:
    """Run one worker until `stop` is set. A caller that brings a status registry serves it too."""
    with ExitStack() as stack:
        if registry is None:
            registry = StatusRegistry(settings.name, settings.http)
            log.info("Serving %s", stack.enter_context(serve(registry, settings.http, number, workers)))
        worker = Worker(open_context(settings, registry, MemoryBudget(settings.keys.memory, workers)))
        stack.enter_context(notifying(settings, registry))
        stack.enter_context(Indexer(settings, connect(settings.kafka), lambda: 0 in registry.shares))
        stack.enter_context(page_sources(settings, registry))
        worker.run(stop)
    log.info("Stopped.")


def run_workers(config: Path, workers: int, log_json: bool) -> None:
    configure_logs(log_json)
    stop = _stop_on_signals()
    settings = load_settings(config)
    if workers == 1:
        _work(settings, stop, 0, 1, log_json)
        return

    def start(number: int) -> BaseProcess:
        process = multiprocessing.get_context("spawn").Process(
            target=_child, args=(settings, number, workers, log_json)
        )
        process.start()
        return process

    children = [start(number) for number in range(workers)]
    while not stop.wait(0.5) and not any((child.exitcode or 0) > 0 for child in children):
        for number, child in enumerate(children):
            if child.exitcode is not None:
                log.warning("Worker %d ended with code %d. Starting it again.", number, child.exitcode)
                children[number] = start(number)
    failed = any((child.exitcode or 0) > 0 for child in children)
    for child in children:
        child.terminate()
    for child in children:
        child.join()
    sys.exit(int(failed))


def _child(settings: Settings, number: int, workers: int, log_json: bool) -> None:
    configure_logs(log_json)
    stop = _stop_on_signals()

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            stop.set()

    threading.Thread(target=follow_parent, daemon=True).start()
    _work(settings, stop, number, workers, log_json)


def _work(settings: Settings, stop: threading.Event, number: int, workers: int, log_json: bool) -> None:
    # A poll makes tens of thousands of objects, none in a cycle. Collecting among them is wasted time.
    gc.freeze()
    gc.set_threshold(200_000)
    code = 0
    try:
        serve_monitor(settings, stop, None, number, workers)
    except MonitorError as error:
        code = 1
        if log_json:
            log.critical("%s", error)
        else:
            print(f"error: {error}", file=sys.stderr)
    # A client thread that is stuck on a dead broker would hold up an orderly exit for good.
    sys.stderr.flush()
    os._exit(code)


def _stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From a thread: the handler may interrupt a `stop.wait` that holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
