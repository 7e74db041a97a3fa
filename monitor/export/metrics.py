"""The Prometheus metrics, read off the status registry at scrape time. docs/metrics.md describes each one."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from itertools import product
from operator import attrgetter
from typing import get_args

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from monitor.core.types import NO_TIME, SECOND, Alert, Kind, Labels, Outcome, Severity, Status
from monitor.core.views import MODEL_STATES
from monitor.export.registry import Histogram, StatusRegistry
from monitor.export.wording import blamed, each_severity, sensor, worst_first

PREFIX = "outlier_monitor_"
_SEVERITY = attrgetter("severity")

Samples = Iterable[tuple[Sequence[str], float]]


class StatusCollector(Collector):
    def __init__(self, registry: StatusRegistry) -> None:
        self._registry = registry
        self._version = version("outlier-monitor")

    def collect(self) -> list[Metric]:
        registry, now = self._registry, time.time_ns()
        metrics = list(self._health())
        # A loop that is stuck while holding the lock must still be seen to be stuck.
        if registry.lock.acquire(timeout=5):
            try:
                incidents = registry.open_incidents()
                metrics += [*self._records(), *self._models(), *self._keys(incidents, now)]
                metrics += self._incidents(incidents, now)
            finally:
                registry.lock.release()
        return metrics

    def _health(self) -> Iterator[Metric]:
        registry, vitals = self._registry, self._registry.vitals
        state, _ = registry.health()
        yield self._gauge("build_info", "Always 1.", [([self._version], 1)], "version")
        yield self._gauge("page_info", "Always 1. The status page's address.", [([registry.url], 1)], "url")
        yield self._gauge("healthy", "1 while the loop makes progress.", state != "stalled")
        yield self._gauge("consuming", "1 while the worker is reading records.", state == "ok")
        last: Samples = [([], registry.last_record_at / SECOND)] if registry.last_record_at else []
        yield self._gauge("last_record_timestamp_seconds", "When the worker last read a record.", last)
        yield self._counter("commits", "Transactions committed.", vitals.commits)
        yield self._counter("commit_failures", "Transactions that failed.", vitals.commit_failures)
        yield self._counter("state_written_bytes", "Snapshot bytes written.", vitals.state_bytes_written)
        yield self._counter("lost_records", "Records that retention deleted unread.", vitals.records_lost)
        yield self._counter("expired_keys", "Keys forgotten for being idle.", vitals.keys_expired)
        yield self._gauge(
            "key_memory_bytes", "Memory that the keys take or were promised.", vitals.key_memory
        )
        yield self._gauge("key_memory_limit_bytes", "The limit of keys.memory.", vitals.key_memory_limit)
        receivers = list(registry.deliveries.items())
        sent = [([name], deliveries.sent) for name, deliveries in receivers]
        failures = [([name], deliveries.failures) for name, deliveries in receivers]
        failing = [([name], deliveries.failing) for name, deliveries in receivers]
        yield self._counter(
            "notifications", "Alerts that a receiver took, resends included.", sent, "receiver"
        )
        yield self._counter("notification_failures", "Attempts to notify that failed.", failures, "receiver")
        yield self._gauge(
            "notifier_failing", "1 while notifications are not getting out.", failing, "receiver"
        )

    def _records(self) -> Iterator[Metric]:
        registry, tally = self._registry, self._registry.vitals.tally
        outcomes = [
            ([outcome], sum(tally.records[status] for status in Status if status.outcome == outcome))
            for outcome in get_args(Outcome)
        ]
        skips = [([status.label], tally.records[status]) for status in Status if status.outcome == "skipped"]
        refusals = [
            ([status.label], tally.rejections[status]) for status in Status if status.outcome == "rejected"
        ]
        lags = [([topic, str(partition)], lag) for (topic, partition), lag in registry.vitals.lag.items()]
        yield self._counter("records", "Input records, each counted once.", outcomes, "outcome")
        yield self._counter("skips", "Records left out on purpose.", skips, "reason")
        yield self._counter("rejections", "Records, or rows of them, that were refused.", refusals, "reason")
        yield self._counter("bad_readings", "Rows with a reading that was no number.", tally.bad_readings)
        yield self._counter("outliers", "Rows that scored above 1.", registry.outliers)
        yield self._gauge("lag_records", "Records not yet read.", lags, "topic", "partition")
        yield self._histogram("score", "Scores. Above 1 is an outlier.", registry.scores)
        yield self._histogram(
            "batch_duration_seconds", "Time to decode and score a batch.", registry.batch_seconds
        )

    def _models(self) -> Iterator[Metric]:
        states = np.zeros(len(MODEL_STATES), np.int64)
        keys, caps = [], []
        for partition, share in self._registry.shares.items():
            state = share.view.overview().state
            states += np.bincount(state, minlength=len(MODEL_STATES))
            keys.append(([str(partition)], len(state)))
            caps.append(([str(partition)], share.view.max_keys))
        by_state = [([state], count) for state, count in zip(MODEL_STATES, states.tolist(), strict=True)]
        yield self._gauge("models", "Keys by the state of their model.", by_state, "state")
        yield self._gauge("keys", "Keys held.", keys, "partition")
        yield self._gauge("max_keys", "Keys that a partition may hold.", caps, "partition")

    def _keys(self, incidents: list[Alert], now: int) -> Iterator[Metric]:
        cap = self._registry.settings.max_key_series
        troubled = [alert.key for alert in incidents]
        candidates: list[tuple[bool, float, float, str, int]] = []
        scored = 0
        for at, share in enumerate(self._registry.shares.values()):
            slots, peaks = share.recents.slots, share.recents.peaks(now)
            scored += len(slots)
            favoured = np.zeros(len(peaks.score), np.bool_)
            found = slots.find(troubled)
            favoured[found[found >= 0]] = True
            for group in (favoured, ~favoured & ~np.isnan(peaks.score)):
                best = np.flatnonzero(group)
                if len(best) > cap:
                    best = best[np.argpartition(-peaks.score[best], cap)[:cap]]
                keys = map(slots.keys.__getitem__, best.tolist())
                columns = (favoured[best].tolist(), peaks.score[best].tolist(), peaks.distance[best].tolist())
                candidates += zip(*columns, keys, [at] * len(best), strict=True)
        shown = sorted(candidates, reverse=True)[:cap]
        views = [share.view for share in self._registry.shares.values()]
        names = list(dict.fromkeys(name for view in views for name in view.label_names))
        texts = {key: [key, *_values_of(names, views[at].labels(key))] for *_, key, at in shown}
        scores = [(texts[key], score) for _, score, _, key, _ in shown]
        distances = [(texts[key], distance) for _, _, distance, key, _ in shown]
        filters = [([name], 1) for name in ("key", *names)]
        yield self._gauge("label_info", "A label that keys can be filtered by.", filters, "label")
        yield self._gauge("key_score", "A key's recent peak score. The limit is 1.", scores, "key", *names)
        yield self._gauge(
            "key_distance", "A key's recent peak Mahalanobis distance.", distances, "key", *names
        )
        yield self._gauge("hidden_keys", "Scored keys without series, past the cap.", scored - len(shown))

    def _incidents(self, incidents: list[Alert], now: int) -> Iterator[Metric]:
        registry = self._registry
        counts = Counter(map(attrgetter("kind", "severity"), incidents))
        by_class = [(labels, counts[labels]) for labels in product(get_args(Kind), get_args(Severity))]
        yield self._gauge("open_incidents", "Open incidents, muted or not.", by_class, "kind", "severity")

        mutes = registry.mutes(now)
        yield self._gauge("muted_keys", "Keys that are muted.", len(mutes))
        # An incident that opens and resolves between two scrapes must still be seen by one.
        audible = incidents + registry.just_resolved(now)
        if mutes:
            audible = [alert for alert in audible if alert.key not in mutes]
        shown = worst_first(audible, registry.settings.max_key_series)
        hidden = Counter(map(_SEVERITY, audible)) - Counter(map(_SEVERITY, shown))
        overflow = [([severity], hidden[severity]) for severity in get_args(Severity)]
        yield self._gauge("hidden_incidents", "Incidents without series, past the cap.", overflow, "severity")

        names = sorted({name for alert in shown for name in alert.labels})
        onsets = [
            (
                [a.key, a.kind, sensor(a), a.severity, a.id, *_values_of(names, a.labels)],
                0 if a.started_at == NO_TIME else a.started_at / SECOND,
            )
            for incident in shown
            for a in each_severity(incident)
        ]
        labels = ("key", "kind", "sensor", "severity", "incident", *names)
        yield self._gauge(
            "incident_start_timestamp_seconds", "An incident of an unmuted key.", onsets, *labels
        )

        latest = {a.key: a for a in sorted(shown, key=lambda a: a.started_at) if a.kind == "process"}
        blames = [
            ([key, b.name, a.id], b) for key, a in latest.items() for b in blamed(registry.freshened(a))
        ]
        for name, text in (
            ("share", "A blamed feature's part in its key's incident, from 0 to 1."),
            ("value", "A blamed feature's value."),
            ("expected", "The value that the model expected of a blamed feature."),
        ):
            values = [
                (place, value) for place, blame in blames if (value := getattr(blame, name)) is not None
            ]
            yield self._gauge(f"feature_{name}", text, values, "key", "feature", "incident")

    def _gauge(self, name: str, text: str, samples: Samples | float, *labels: str) -> Metric:
        return self._filled(GaugeMetricFamily(PREFIX + name, text, labels=["monitor", *labels]), samples)

    def _counter(self, name: str, text: str, samples: Samples | float, *labels: str) -> Metric:
        return self._filled(CounterMetricFamily(PREFIX + name, text, labels=["monitor", *labels]), samples)

    def _filled(self, family: GaugeMetricFamily | CounterMetricFamily, samples: Samples | float) -> Metric:
        for labels, value in samples if isinstance(samples, Iterable) else [((), samples)]:
            family.add_metric([self._registry.name, *labels], float(value))
        return family

    def _histogram(self, name: str, text: str, histogram: Histogram) -> Metric:
        family = HistogramMetricFamily(PREFIX + name, text, labels=["monitor"])
        bounds = map(floatToGoString, [*histogram.bounds, np.inf])
        buckets = list(zip(bounds, histogram.counts.cumsum().tolist(), strict=True))
        family.add_metric([self._registry.name], buckets, histogram.total)
        return family


def _values_of(names: list[str], labels: Labels) -> list[str]:
    """To Prometheus, an empty label is an absent one."""
    return [labels.get(name, "") for name in names]
