import json
import socket
import time
from urllib.parse import urlencode

import pytest

from monitor.core.errors import MonitorError
from monitor.export import incidents
from monitor.export.server import serve
from monitor.export.settings import HttpSettings
from tests.support.registries import Watched, alert, entry, get, resolved, with_blockage


@pytest.fixture(scope="module")
def address():
    watched = with_blockage(keys=["a&b=c", "pump/2 #?", "PUMP-3", ""])
    with serve(watched.registry, watched.settings) as address:
        yield address


def test_the_default_address_is_loopback():
    assert HttpSettings().host == "127.0.0.1"


def test_probes_follow_the_loop():
    watched = Watched()
    vitals = watched.registry.vitals
    with serve(watched.registry, watched.settings) as address:
        assert (get(f"{address}/healthz")[0], get(f"{address}/readyz")[0]) == (200, 200)
        vitals.consuming, vitals.problem = False, "restoring partition 3"
        assert get(f"{address}/healthz")[0] == 200
        assert get(f"{address}/readyz") == (503, "restoring partition 3\n")
        vitals.consuming, vitals.progress_at = True, time.monotonic() - 121
        with watched.registry.lock:
            assert (get(f"{address}/healthz")[0], get(f"{address}/readyz")[0]) == (503, 503)


def test_a_taken_port_is_one_clear_error():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        watched = Watched(listen=f"127.0.0.1:{taken.getsockname()[1]}")
        with (
            pytest.raises(MonitorError, match=r"in use.*http\.listen"),
            serve(watched.registry, watched.settings),
        ):
            pass


def test_a_later_worker_takes_a_later_port_and_names_them_all():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    watched = Watched(listen=f"127.0.0.1:{port - 1}")
    with serve(watched.registry, watched.settings, port_offset=1, workers=2) as address:
        assert address == watched.registry.url == f"http://127.0.0.1:{port}"
        assert json.loads(get(f"{address}/api/fleet")[1])["worker_ports"] == [port - 1, port]


def test_the_fleet_lists_troubled_keys_first_and_is_searched_in_any_case(address):
    fleet = json.loads(get(f"{address}/api/fleet?limit=2")[1])
    assert (fleet["keys"][0]["key"], len(fleet["keys"]), fleet["matching_keys"]) == ("pump/2 #?", 2, 4)
    assert "flow" in fleet["incidents"][0]["finding"]
    found = json.loads(get(f"{address}/api/fleet?search=Pump-")[1])
    assert ([key["key"] for key in found["keys"]], found["incidents"]) == (["PUMP-3"], [])


@pytest.mark.parametrize("key", ["a&b=c", "pump/2 #?", ""])
def test_any_key_can_be_looked_up(address, key):
    detail = json.loads(get(f"{address}/api/key?{urlencode({'key': key})}")[1])
    assert (detail["key"], detail["records"], len(detail["features"])) == (key, 605, 6)


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("/api/key?key=x", 404),
        ("/page/../registry.py", 404),
        ("/api/incident?id=x", 404),
        ("/api/incidents?since=yesterday", 400),
        ("/api/incidents?label=site", 400),
        ("/api/fleet?limit=-1", 400),
        ("/api/fleet?limit=10001", 400),
    ],
)
def test_a_bad_request_is_refused(address, path, code):
    assert get(address + path)[0] == code


def test_on_loopback_only_known_host_names_are_answered(address):
    assert get(f"{address}/api/fleet", Host="other.example")[0] == 403
    assert get(f"{address}/api/fleet", Host="localhost:9464")[0] == 200
    watched = Watched(external_url="https://other.example/pumps")
    with serve(watched.registry, watched.settings) as proxied:
        assert get(f"{proxied}/api/fleet", Host="other.example")[0] == 200


def test_the_oldest_past_incidents_make_room_and_the_answer_says_so(monkeypatch):
    monkeypatch.setattr(incidents, "MOST_PAST", 3)
    watched = Watched()
    watched.registry.incidents.keep([entry(alert("open", started_at=0))])
    for second in range(1, 9):
        firing = alert(str(second), started_at=second * 10**9)
        watched.registry.incidents.keep([entry(resolved(firing, ended_at=firing.started_at))])
    with serve(watched.registry, watched.settings) as address:
        found = json.loads(get(f"{address}/api/incidents")[1])
        window = "since=1970-01-01T00:00:07Z&until=1970-01-01T01:00:07%2B01:00"
        within = json.loads(get(f"{address}/api/incidents?{window}")[1])
    assert [it["key"] for it in found["open"]["incidents"] + found["past"]["incidents"]] == ["open", *"876"]
    assert found["cut_at"] == "1970-01-01T00:00:05Z"
    assert (within["open"]["matching"], [it["key"] for it in within["past"]["incidents"]]) == (1, ["7"])
