import re
from pathlib import Path

import pytest

from monitor.cli.check import check
from monitor.config.settings import load_settings
from monitor.core.errors import MonitorError

ROOT = Path(__file__).parents[2]
BASE = "name: pumps\nkafka:\n  bootstrap_servers: 127.0.0.1:9092\n  topic: sensors\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **options):
        (tmp_path / "m.yaml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "m.yaml", **options)

    return load


@pytest.fixture
def problems(load):
    def problems(text):
        with pytest.raises(MonitorError) as caught:
            load(text)
        return str(caught.value)

    return problems


@pytest.mark.parametrize("name", ["minimal", "production"])
def test_the_examples_load(name, monkeypatch):
    path = ROOT / "config" / f"{name}.yaml"
    for variable in re.findall(r"\$\{(\w+)\}", path.read_text()):
        monkeypatch.setenv(variable, "secret")
    assert load_settings(path).topics.alerts == "pumps.alerts"


def test_every_mistake_is_reported_at_once_with_its_line_and_a_suggestion(problems):
    lines = problems(
        BASE + "  strat: latest\nwarmup: 5\ndetector:\n  false_alarm_rate: 5\n  method: plane\n"
    ).splitlines()
    assert lines[0].endswith("has 4 problems:")
    assert lines[1] == '  line 5: kafka.strat: unknown key. Did you mean "start"?'
    assert lines[2] == "  line 6: warmup: unknown key. Did you mean detector.warmup?"
    assert lines[3].startswith("  line 8: detector.false_alarm_rate: ")
    assert lines[4].startswith("  line 9: detector.method: got plane, expected")


def test_a_repeated_key_is_not_silently_overridden(problems):
    assert "line 5: kafka.topic: given twice, first on line 4" in problems(BASE + "  topic: other\n")


def test_two_roles_cannot_share_a_topic(problems):
    assert "sensors is the topic for both input and alerts" in problems(BASE + "alerts: {topic: sensors}\n")


def test_secrets_come_from_the_environment_or_a_file_and_stay_text(load, tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_USER", "0123: #no")
    (tmp_path / "password").write_text("p$ss${WORD}\n")
    sasl = "  sasl:\n    mechanism: ${MECHANISM:-PLAIN}\n    username: ${KAFKA_USER}\n"
    sasl += f"    password: ${{file:{tmp_path}/password}}\n"
    kafka = load(BASE + sasl).kafka
    assert (kafka.sasl.username, kafka.sasl.password.get_secret_value()) == ("0123: #no", "p$ss${WORD}")
    assert "p$ss" not in repr(kafka)
    assert kafka.tls is not None


def test_a_variable_that_is_not_set_is_one_problem_and_does_not_hinder_files(load, problems):
    text = BASE + "  sasl: {mechanism: PLAIN, username: me, password: '${NOT_SET}'}\n"
    assert problems(text).splitlines()[1:] == [
        "  line 5: kafka.sasl.password: the environment variable NOT_SET is not set."
    ]
    assert load(text, live=False).name == "pumps"


@pytest.mark.parametrize(
    "mistake",
    [
        "  sasl: hunter2\n",
        "  sasl: {pasword: hunter2}\n",
        "  sasl:\n    password: *hunter2\n",
        "  start: ${SECRET}\n",
    ],
)
def test_no_error_quotes_a_secret(problems, monkeypatch, mistake):
    monkeypatch.setenv("SECRET", "hunter2")
    assert "hunter2" not in problems(BASE + mistake)


@pytest.mark.parametrize(
    "mistake",
    [
        "notify:\n  webhook:\n    url: ${SECRET}\n",
        "notify:\n  alertmanager:\n    urls: ${SECRET}\n",
        "http:\n  external_url: ${SECRET}\n",
        "  sasl: {mechanism: OAUTHBEARER, username: a, password: b, token_url: '${SECRET}'}\n",
        "records: {format: registry, registry: {url: '${SECRET}'}}\n",
        "records: {features: [a], valid: {'${SECRET}': {min: 0}}}\n",
        "records: {features: ['${SECRET}', '${SECRET}']}\n",
        "records: {derive: {a: '${SECRET}'}, key_pattern: '(?P<${SECRET}>a)'}\n",
        "${SECRET}: 1\n",
    ],
)
@pytest.mark.parametrize("secret", ["https://me:a[hunter2]b@host/", "http://[hunter2]/", "hunter2[0]"])
def test_no_error_quotes_a_part_of_a_secret(problems, monkeypatch, mistake, secret):
    monkeypatch.setenv("SECRET", secret)
    assert "hunter" not in problems(BASE + mistake)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"records: {{features: {[f'x{at}' for at in range(256)]}, mode: {{field: m}}}}\n", "fewer features"),
        ("  tls: {ca_file: none.pem}\n", "ca_file"),
        ("  sasl: {mechanism: OAUTHBEARER, token_file: none}\n", "no token"),
        ("notify: {webhook: {url: 'https://127.0.0.1/', ca_file: none.pem}}\n", "ca_file"),
        ("records: {format: registry, registry: {url: 'https://127.0.0.1', ca_file: none.pem}}\n", "ca_file"),
        ("state: {baseline: none.state}\n", "none.state"),
    ],
    ids=["snapshot", "tls", "token", "receiver", "registry", "baseline"],
)
def test_check_refuses_what_run_would(load, tmp_path, text, cause):
    load(BASE + text)
    with pytest.raises(MonitorError, match=cause):
        check(tmp_path / "m.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    text = BASE + "records:\n  features: [Größe, no, 1.10]\n"
    assert load(text.replace("\n", "\r\n"), encoding) == load(text)
    assert load(text).records.features == ("Größe", "no", "1.10")


def test_the_reference_names_every_setting_that_it_owns():
    from monitor.pipeline.registry import KeySettings
    from monitor.stream import settings

    text = (ROOT / "docs" / "configuration.md").read_text() + (ROOT / "docs" / "security.md").read_text()
    sections = KeySettings, settings.KafkaSettings, settings.AlertsSettings, settings.StateSettings
    names = [
        name
        for section in (*sections, settings.TlsSettings, settings.SaslSettings)
        for name in section.model_fields
    ]
    assert [name for name in names if not re.search(rf"\b{name}\b", text)] == []
