"""Put a bound on client calls that have none."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol, TypeVar

from monitor.stream.client.port import KafkaTrouble

Answer = TypeVar("Answer")


class Closable(Protocol):
    def close(self) -> None: ...


def in_background(call: Callable[[], Answer]) -> Future[Answer]:
    """Run a call on a thread that cannot hold up the process's exit, as an executor's would."""
    future: Future[Answer] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def within(seconds: float, call: Callable[[], Answer]) -> Answer:
    """After a timeout the call may still be running, so its client must not be used again."""
    try:
        return in_background(call).result(seconds)
    except TimeoutError:
        raise KafkaTrouble(f"Kafka did not answer within {seconds:.0f} s") from None


def discard(client: Closable | None) -> None:
    """Close a client without waiting for it or minding how that goes."""
    if client is not None:
        in_background(client.close)
