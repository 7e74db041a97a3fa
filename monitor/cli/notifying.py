"""Wire each receiver in the config to a feed of its own, for as long as the monitor runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from monitor.config.settings import Settings
from monitor.core.entries import Entry
from monitor.export.registry import Deliveries, StatusRegistry
from monitor.notify.alertmanager import Alertmanager
from monitor.notify.alertmanager_api import Cluster
from monitor.notify.dispatcher import Dispatcher, Receiver
from monitor.notify.links import Links
from monitor.notify.post import Poster
from monitor.notify.webhook import Webhook
from monitor.stream.client.connect import connect
from monitor.stream.incidents.feed import IncidentFeed


@contextmanager
def notifying(settings: Settings, registry: StatusRegistry) -> Iterator[None]:
    """Enter it once the status registry is served, since notifications link to its page."""
    links, deliveries = Links(registry.url, settings.notify.link), registry.deliveries
    receivers: dict[str, tuple[Callable[[Sequence[Entry], int], Receiver], float]] = {}
    if manager := settings.notify.alertmanager:
        cluster = Cluster(manager, Poster(manager), deliveries.setdefault("alertmanager", Deliveries()))
        receivers["alertmanager"] = partial(Alertmanager, manager, cluster, links), manager.timeout
    if hook := settings.notify.webhook:
        webhook = Webhook(hook, Poster(hook), links, deliveries.setdefault("webhook", Deliveries()))
        receivers["webhook"] = lambda *_: webhook, hook.timeout
    with ExitStack() as dispatchers:
        for name, (open_receiver, timeout) in receivers.items():
            feed = IncidentFeed(settings, connect(settings.kafka), name)
            dispatchers.enter_context(Dispatcher(name, feed, open_receiver, deliveries[name], timeout))
        yield
