import time
from contextlib import closing

from monitor.stream.client.connect import connect
from monitor.stream.client.group import Group
from monitor.stream.settings import KafkaSettings
from tests.support.broker import Broker
from tests.support.rig import readings, wait_for


def test_a_second_monitor_of_the_same_name_is_refused_before_it_joins(make_rig, client):
    rig, other = make_rig(2, kafka={"client": client}), make_rig(3, kafka={"client": client})
    other.sections["name"] = rig.name
    other.configure()
    with rig.running() as status:
        rig.wait(lambda: len(status.shares) == 2)
        message = other.refusal()
        rig.send(readings(["k"], 5))
        rig.wait(rig.is_caught_up)
        assert status.vitals.commit_failures == 0
    assert f"a monitor named {rig.name} is running on {rig.topic}" in message
    assert other.topic in message
    assert rig.admin.describe(f"{rig.name}.state").partitions == 2


def test_a_join_that_ends_between_two_polls_does_not_leave_kafka_python_rebalancing(make_rig):
    rig, other = make_rig(), make_rig()
    kafka = connect(KafkaSettings(bootstrap_servers=rig.bootstrap, topic="t", client="kafka-python"))
    with closing(kafka.member(rig.name, rig.topic, len, len)) as leader:
        wait_for(leader.poll)
        with closing(Group(kafka, rig.name, other.topic)):
            # Having heard of another topic, the leader joins once more, and waits for the stranger to follow.
            wait_for(lambda: not leader.poll())
            # A busy worker keeps the thread from polling while that join ends.
            time.sleep(2)
            wait_for(leader.poll, 15)


def test_the_first_group_of_a_new_cluster_starts(java, make_rig, tmp_path):
    with Broker(tmp_path / "kafka") as broker:
        rig = make_rig(on=broker.bootstrap)
        with rig.running() as status:
            rig.wait(lambda: status.vitals.commits)
