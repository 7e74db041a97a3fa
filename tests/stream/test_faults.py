import os
import signal
from contextlib import closing
from pathlib import Path

import pytest
from kafka.admin import MemberToRemove

from monitor.stream.client.connect import connect
from monitor.stream.client.group import Group
from monitor.stream.client.port import KafkaTrouble
from monitor.stream.runtime.commit import Committer
from monitor.stream.settings import KafkaSettings
from tests.stream.faults import survive
from tests.support.broker import Broker
from tests.support.rig import by_key, get, readings, wait_for

KEYS = [f"pump-{number}" for number in range(8)]


def test_crashes_pauses_backlogs_edits_growth_and_a_broker_restart_change_nothing(java, tmp_path):
    counts = survive(
        tmp_path, [["join", "edit", "grow", "broker"], ["pause", "outage", "leave", "edit"]], seed=1
    )
    assert counts["alerts"] > 0


@pytest.mark.parametrize("step", ["write", "commit"])
def test_a_failed_transaction_leaves_nothing_behind_and_is_done_again(make_rig, monkeypatch, client, step):
    rig = make_rig(2, kafka={"client": client})
    writer = type(connect(KafkaSettings(bootstrap_servers=rig.bootstrap, topic="t", client=client)).writer())
    real, failures = getattr(writer, step), [2]
    # The notifier and the workers' notices have writers too.
    new_writer, committing = Committer._new_writer, []
    monkeypatch.setattr(
        Committer, "_new_writer", lambda it: committing.append(new_writer(it)) or committing[-1]
    )

    def fail_after_the_broker_has_it(self, *arguments):
        if failures[0] and self in committing:
            failures[0] -= 1
            real(self, *arguments)
            raise KafkaTrouble("the answer was lost")
        real(self, *arguments)

    records = readings(KEYS, 200, faults=range(100, 105))
    rig.send(records)
    monkeypatch.setattr(writer, step, fail_after_the_broker_has_it)
    with rig.running() as registry:
        rig.wait(lambda: not failures[0] and registry.vitals.commits and rig.is_caught_up())
    assert registry.vitals.commit_failures == 2
    assert by_key(rig.read("scores")) == by_key(rig.score(records))
    assert len({(alert["id"], alert["status"]) for alert in rig.read("alerts")}) == len(rig.read("alerts"))


def test_the_broker_refuses_the_offsets_of_a_member_that_was_replaced(make_rig, client):
    rig = make_rig()
    kafka = connect(KafkaSettings(bootstrap_servers=rig.bootstrap, topic="t", client=client))
    zombie = Group(kafka, rig.name, rig.topic)
    stale = zombie.metadata_for(wait_for(lambda: zombie.leases), 30)
    zombie.close()
    restored = Group(kafka, rig.name, rig.topic)
    wait_for(lambda: restored.leases)
    writer = kafka.writer(f"{rig.name}.zombie")
    writer.begin()
    with pytest.raises(KafkaTrouble):
        writer.commit({(rig.topic, 0): 5}, stale)
    assert rig.admin.committed_offsets(rig.name, [(rig.topic, 0)]) == {}
    restored.close()


def expel_all(rig):
    with rig.operator() as admin:
        members = admin.describe_groups([rig.name])[rig.name]["members"]
        admin.remove_group_members(rig.name, [MemberToRemove(each["member_id"]) for each in members])


def test_an_expelled_member_cannot_commit_old_work_after_it_has_joined_again(make_rig, client):
    rig = make_rig()
    kafka = connect(KafkaSettings(bootstrap_servers=rig.bootstrap, topic="t", client=client))
    with closing(Group(kafka, rig.name, rig.topic)) as group:
        group.metadata_for(old := wait_for(lambda: group.leases), 30)
        expel_all(rig)
        new = wait_for(lambda: group.leases != old and group.leases)
        assert group.metadata_for(new, 30)
        with pytest.raises(KafkaTrouble, match="rebalanced"):
            group.metadata_for(old, 30)


def test_an_expelled_member_never_shows_the_generation_that_the_broker_takes_from_anyone(make_rig):
    rig = make_rig()
    kafka = connect(KafkaSettings(bootstrap_servers=rig.bootstrap, topic="t", client="kafka-python"))
    with closing(kafka.member(rig.name, rig.topic, len, len)) as member:
        first = wait_for(member.poll)
        expel_all(rig)
        after = wait_for(lambda: (proof := member.poll()) != first and proof)
    assert after.generation_id > first.generation_id >= 0
    assert after.member_id not in ("", first.member_id)


def test_a_rebalance_during_a_restore_loses_nothing_and_moves_the_series(make_rig):
    rig = make_rig(2)
    records = readings(KEYS, 120)
    rig.send(records[:800])
    rig.catch_up()
    # An open transaction keeps both restores from ending.
    blocker = rig.client.writer(f"{rig.name}.blocker", 60)
    blocker.begin()
    blocker.write([(f"{rig.name}.state", partition, b"p", b"never committed") for partition in (0, 1)])
    with rig.running() as first:
        rig.wait(lambda: first.vitals.problem == "restoring")
        with rig.running() as second:
            rig.wait(lambda: second.vitals.problem == "restoring")
            assert not first.shares
            rig.client.writer(f"{rig.name}.blocker")
            rig.send(records[800:])
            rig.wait(lambda: rig.is_caught_up() and first.shares and second.shares)
            assert sorted([*first.shares, *second.shares]) == [0, 1]
            assert len(first.vitals.lag) <= 2
    assert by_key(rig.read("scores")) == by_key(rig.score(records))


def test_with_the_broker_gone_it_reports_unhealthy_then_recovers_or_exits(java, make_rig, tmp_path):
    with Broker(tmp_path / "kafka") as broker:
        rigs = [
            make_rig(
                on=broker.bootstrap,
                kafka={"client": client, "give_up_after": limit},
                http={"stall_after": "5s"},
            )
            for client in ("kafka-python", "confluent")
            for limit in ("5m", "15s")
        ]
        workers = [rig.spawn() for rig in rigs]
        for rig in rigs:
            rig.send(readings(["k"], 10))
        wait_for(lambda: all(rig.is_caught_up() for rig in rigs), 180)
        broker.stop()
        wait_for(lambda: all(get(worker, "/healthz")[0] == 503 for worker in workers[::2]))
        for worker in workers[1::2]:
            assert worker.wait(90) == 1
            assert "Kafka is out of reach" in worker.log.read_text().splitlines()[-1]
        broker.start()
        for rig, worker in zip(rigs[::2], workers[::2], strict=True):
            rig.send(readings(["k"], 10, first=10))
            assert len(rig.read("scores", at_least=20)) == 20
            wait_for(lambda worker=worker: get(worker, "/readyz")[0] == 200)


def test_workers_on_one_machine_share_the_partitions_and_replace_one_that_is_killed(make_rig):
    rig = make_rig(2, kafka={"session_timeout": "3s"})
    parent = rig.spawn("--workers", "2")
    rig.send(readings(KEYS, 60))

    def both_hold_keys():
        return all('key="pump-' in get(parent.port + number, "/metrics")[1] for number in (0, 1))

    def workers():
        pids = Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().split()
        return [int(pid) for pid in pids if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]

    def feed_until(condition):
        rows = iter(range(60, 2000))
        wait_for(lambda: rig.send(readings(KEYS, 1, first=next(rows))) or condition(), 180)

    feed_until(both_hold_keys)
    os.kill(killed := workers()[0], signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{killed}").exists())
    feed_until(both_hold_keys)
    parent.terminate()
    assert parent.wait(60) == 0
    assert get(parent.port, "/healthz")[0] is None
