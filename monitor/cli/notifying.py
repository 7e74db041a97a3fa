"""Wire each receiver in the config to a feed of its own, for as long as the monitor runs."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from monitor.export.board import Board, Deliveries
from monitor.export.notify.alertmanager import Alertmanager
from monitor.export.notify.courier import Courier, Receiver
from monitor.export.notify.links import Links
from monitor.export.notify.webhook import Webhook
from monitor.settings import Settings
from monitor.stream.alert_feed import AlertFeed
from monitor.stream.connect import connect


@contextmanager
def notifying(settings: Settings, board: Board) -> Iterator[None]:
    """Enter it once the board is served, since notifications link to its page."""
    notify, links = settings.notify, Links(board.url, settings.notify.link)
    receivers: dict[str, Receiver] = {}
    if notify.alertmanager:
        deliveries = board.deliveries["alertmanager"] = Deliveries()
        receivers["alertmanager"] = Alertmanager(notify.alertmanager, links, deliveries, time.time_ns())
    if notify.webhook:
        deliveries = board.deliveries["webhook"] = Deliveries()
        receivers["webhook"] = Webhook(notify.webhook, links, deliveries)
    with ExitStack() as couriers:
        for name, receiver in receivers.items():
            group = f"{settings.name}.notify.{name}"
            feed = AlertFeed(connect(settings.kafka), settings.name, settings.topics.alerts, group)
            couriers.enter_context(Courier(name, feed, receiver, board))
        yield
