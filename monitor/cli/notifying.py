"""Wire each receiver in the config to a feed of its own, for as long as the monitor runs."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from monitor.config.settings import Settings
from monitor.export.registry import Deliveries, StatusRegistry
from monitor.notify.alertmanager import Alertmanager
from monitor.notify.dispatcher import Dispatcher, Receiver
from monitor.notify.links import Links
from monitor.notify.webhook import Webhook
from monitor.stream.alert_feed import AlertFeed
from monitor.stream.client.connect import connect


@contextmanager
def notifying(settings: Settings, registry: StatusRegistry) -> Iterator[None]:
    """Enter it once the status registry is served, since notifications link to its page."""
    notify, links = settings.notify, Links(registry.url, settings.notify.link)
    receivers: dict[str, Receiver] = {}
    if notify.alertmanager:
        deliveries = registry.deliveries["alertmanager"] = Deliveries()
        receivers["alertmanager"] = Alertmanager(notify.alertmanager, links, deliveries, time.time_ns())
    if notify.webhook:
        deliveries = registry.deliveries["webhook"] = Deliveries()
        receivers["webhook"] = Webhook(notify.webhook, links, deliveries)
    with ExitStack() as dispatchers:
        for name, receiver in receivers.items():
            group = f"{settings.name}.notify.{name}"
            feed = AlertFeed(connect(settings.kafka), settings.name, settings.topics.alerts, group)
            dispatchers.enter_context(Dispatcher(name, feed, receiver, registry))
        yield
