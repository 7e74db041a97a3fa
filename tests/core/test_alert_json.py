import json

import pytest

from monitor.core.alert_json import decode_alert, encode_alert
from monitor.core.errors import MonitorError
from monitor.core.types import NO_TIME, SECOND, Alert, Blame

BLAME = Blame("flow", 21.4, 32.0, 0.9)
ALERT = Alert(
    "p1",
    "pumps",
    "pump-17",
    "process",
    "firing",
    "critical",
    "outlier",
    1_700_000_000 * SECOND,
    None,
    3.0,
    9.0,
    (BLAME,),
    "in",
    2,
    7,
)


def test_the_published_fields_keep_their_names():
    fields = json.loads(encode_alert(ALERT))
    assert (fields["version"], fields["started_at"], fields["ended_at"]) == (1, "2023-11-14T22:13:20Z", None)
    assert fields["features"] == [{"name": "flow", "value": 21.4, "expected": 32.0, "share": 0.9}]
    assert fields["source"] == {"topic": "in", "partition": 2, "offset": 7}


@pytest.mark.parametrize(
    "alert", [ALERT, Alert("s1", "m", "", "silence", "resolved", "warning", "r", NO_TIME, 0)]
)
def test_an_alert_comes_back_as_it_was(alert):
    assert decode_alert(encode_alert(alert)) == alert


@pytest.mark.parametrize("data", [b"", b"[]", b'{"version": 2}', b"\xff"])
def test_anything_else_is_refused(data):
    with pytest.raises(MonitorError, match="not an alert"):
        decode_alert(data)
