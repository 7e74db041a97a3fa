import pytest

from monitor.core.types import Blame
from monitor.export.wording import headline, summary
from tests.support.registries import alert, resolved


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (alert(), "pump-17: flow 21.4, expected 32.0"),
        (alert(features=(Blame("hz", 50.001, 50.004, 1),)), "pump-17: hz 50.001, expected 50.004"),
        (alert(features=(Blame("x", 0.0, 0.0, 1),)), "pump-17: x 0, expected 0"),
        (alert(features=(Blame("x", 1e300, -2.0, 1),)), "pump-17: x 1e+300, expected -2"),
        (alert(features=(Blame("x", 2.00003e-7, 2e-7, 1),)), "pump-17: x 2.00003e-07, expected 2e-07"),
        (
            alert(features=(Blame("x", 1e13 + 40, 1e13, 1),)),
            "pump-17: x 10000000000040, expected 10000000000000",
        ),
        (alert(kind="sensor", reason="out_of_range"), "pump-17: sensor flow out of range at 21.4"),
        (alert(kind="silence"), "pump-17: stopped reporting"),
        (alert(kind="silence", reason="unscored_bad_time"), "pump-17: no record is scored: bad time"),
        (alert("*", kind="silence"), "pumps: no records on the whole topic"),
        (alert(""), "pumps: flow 21.4, expected 32.0"),
        (alert("a\x1b[2J\n"), r"a\x1b[2J\n: flow 21.4, expected 32.0"),
        (resolved(alert(), reason="new_normal"), "pump-17: new normal, was: flow 21.4, expected 32.0"),
    ],
)
def test_an_alert_reads_as_one_line(given, text):
    assert summary(given) == text


def test_a_headline_names_the_worst_of_many():
    alerts = [alert("a"), alert("b", severity="critical"), resolved(alert("c", severity="critical"))]
    assert headline(alerts) == "b: flow 21.4, expected 32.0 (2 firing, 1 resolved)"
