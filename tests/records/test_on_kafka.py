"""What the records' rules promise of a running monitor, on a real broker."""

import json
from contextlib import closing

from tests.records.helpers import T0
from tests.records.stand_in import avro_body, avro_record, framed, stand_in
from tests.support.rig import Rig, get, wait_for

READING = avro_record("Reading", ts="long", sensor="string", value="double")


def readings(schema_id, *triples):
    records = ({"ts": T0 + second, "sensor": name, "value": value} for second, name, value in triples)
    return [(b"p1", framed(schema_id, avro_body(READING, record))) for record in records]


def test_a_registry_outage_pauses_the_monitor_says_so_and_discards_nothing(bootstrap, tmp_path):
    with stand_in() as registry, closing(Rig(bootstrap, tmp_path)) as rig:
        registry.schemas = {f"/schemas/ids/{at}": {"schema": json.dumps(READING)} for at in (1, 2)}
        rig.configure(
            records={"format": "registry", "registry": {"url": registry.url}, "features": ["value"]}
        )
        rig.send(readings(1, (0, "a", 1), (1, "a", 2)))
        with rig.running() as status:
            rig.wait(lambda: len(rig.read("scores")) == 2)
            registry.failure = 503, {}
            rig.send(readings(2, (2, "a", 3)) + readings(1, (3, "a", 4)))
            rig.wait(lambda: "Schema Registry" in (status.vitals.problem or ""))
            assert len(rig.read("scores")) == 2
            registry.failure = None
            rig.wait(rig.is_caught_up)
        assert [row["offset"] for row in rig.read("scores", 4)] == [0, 1, 2, 3]
        assert rig.read("dead-letters") == []


def test_a_half_built_row_survives_a_restart(bootstrap, tmp_path):
    records = {"tag": {"name": "sensor"}, "features": ["a", "b"], "assemble": {"window": "1h"}}
    sent = [
        {"machine": "p1", "ts": T0 + 3600 * hour, "sensor": name, "value": hour**power % 17}
        for hour in range(60)
        for name, power in (("a", 2), ("b", 3))
    ]
    with closing(Rig(bootstrap, tmp_path, records=records)) as rig:
        for part in (sent[:111], sent[111:]):
            rig.send(part)
            rig.catch_up()
        distances = [row["distance"] for row in rig.read("scores", 59)]
        assert distances == [row["distance"] for row in rig.score(sent)][:59]
        assert distances[55] > 0


def test_a_registry_that_hangs_holds_up_only_the_partition_that_needs_it(bootstrap, tmp_path):
    with stand_in() as registry, closing(Rig(bootstrap, tmp_path, 2, http={"stall_after": "4s"})) as rig:
        registry.schemas = {f"/schemas/ids/{at}": {"schema": json.dumps(READING)} for at in (1, 2)}
        rig.configure(
            records={"format": "registry", "registry": {"url": registry.url}, "features": ["value"]}
        )
        worker = rig.spawn()
        rig.send(readings(1, (0, "a", 1)), partition=0)
        rig.read("scores", 1)
        registry.is_answering.clear()
        rig.send([(b"p2", payload) for _, payload in readings(2, (1, "a", 2))], partition=1)
        wait_for(lambda: "Schema Registry" in get(worker, "/readyz")[1])
        rig.send(readings(1, (2, "a", 3)), partition=0)

        def has_timed_out_and_asked_again():
            assert [get(worker, path)[0] for path in ("/healthz", "/metrics")] == [200, 200]
            return [path for path, _ in registry.requests].count("/schemas/ids/2") > 1

        wait_for(has_timed_out_and_asked_again)
        assert [row["key"] for row in rig.read("scores", 2)] == ["p1", "p1"]
        registry.is_answering.set()
        assert len(rig.read("scores", 3)) == 3
