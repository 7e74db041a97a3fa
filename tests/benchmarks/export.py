"""What metrics, the status page and notifications cost, in CPU time.

The peer is prometheus-client used the usual way: a gauge for each key, updated for each record.
"""

import time

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from monitor.core.types import Batch
from monitor.export.registry import SCORE_BOUNDS, Deliveries
from monitor.export.server import serve
from monitor.export.settings import WebhookSettings
from monitor.notify.links import Links
from monitor.notify.notices import notices_of
from monitor.notify.post import Poster
from monitor.notify.webhook import Webhook
from monitor.simulate import FEATURES, Fleet
from tests.support.receiver import Receiver
from tests.support.registries import Watched, alert, crowd, entry, get


def milliseconds(work, repeats=5):
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return 1000 * float(np.median(times))


class Peer:
    def __init__(self):
        self.registry = registry = CollectorRegistry()
        self.records = Counter("records", "", registry=registry)
        self.scores = Histogram("score", "", buckets=SCORE_BOUNDS, registry=registry)
        self.score, self.distance = (
            Gauge(name, "", ["key"], registry=registry) for name in ("last", "distance")
        )

    def note(self, keys, scores):
        for key, score in zip(keys, scores, strict=True):
            self.records.inc()
            self.scores.observe(score)
            self.score.labels(key).set(score)
            self.distance.labels(key).set(score)


def in_trouble(keys, broken):
    watched = crowd(keys)
    names = list(watched.pipeline.overview().keys)[:broken]
    watched.feed(Batch.of(FEATURES[:2], np.full((broken, 2), 1e9), names, np.arange(broken, dtype=np.int32)))
    return watched


def reading(keys):
    peer = Peer()
    peer.note(map(str, range(keys)), [0.5] * keys)
    theirs = milliseconds(lambda: generate_latest(peer.registry), 1)
    for broken in (1, keys // 100, keys):
        watched = in_trouble(keys, broken)
        fleet = f"{keys:,} keys, {len(watched.registry.open_incidents()):,} in incidents"
        with serve(watched.registry, watched.settings) as address:
            yield f"Scrape, {fleet}", milliseconds(lambda: get(f"{address}/metrics")), theirs
            paths = [f"{address}/api/{path}" for path in ("fleet", "incidents?limit=8", "key?key=pump-00001")]
            yield f"Page refresh, {fleet}", milliseconds(lambda paths=paths: list(map(get, paths))), None


def counting(keys, steps):
    watched, fleet, peer = Watched(), Fleet(keys, faults=()), Peer()
    watched.feed(fleet.take(450))
    result = watched.feed(fleet.take(steps))
    names, scores = [fleet.keys[code] for code in result.batch.key], result.scores.score.tolist()
    ours = milliseconds(lambda: [watched.registry.observe(0, result, 0.001) for _ in range(20)]) / 20
    return (
        f"Count {len(names):,} records of {keys:,} keys",
        ours,
        milliseconds(lambda: peer.note(names, scores)),
    )


def notifying(count):
    alerts = [notices_of(entry(alert(str(n))))[0] for n in range(count)]
    with Receiver() as receiver:

        def deliver():
            settings = WebhookSettings(url=receiver.url, group_wait="0s", group_interval="0s")
            webhook, waiting = Webhook(settings, Poster(settings), Links("http://page"), Deliveries()), alerts
            while waiting:
                waiting = waiting[webhook.deliver(waiting, time.time_ns()) :]

        return f"Post {count:,} alerts to a webhook, its work included", milliseconds(deliver, 3), None


def main():
    print("| Job | ms | prometheus-client alone, ms | Ratio |\n|---|--:|--:|--:|")
    for job, ours, theirs in (
        *reading(10_000),
        *reading(100_000),
        counting(10, 10),
        counting(1000, 20),
        notifying(10_000),
    ):
        comparison = f"{theirs:,.2f} | {theirs / ours:,.1f}" if theirs else " | "
        print(f"| {job} | {ours:,.2f} | {comparison} |")


if __name__ == "__main__":
    main()
