import ssl

import pytest

from monitor.core.errors import MonitorError, UnavailableError
from monitor.export.settings import ReceiverSettings
from monitor.notify.post import Poster
from tests.support.receiver import Receiver
from tests.support.tools import run_tool


@pytest.mark.parametrize(
    ("settings", "header", "value"),
    [
        ({"token": "t0ken\n"}, "Authorization", "Bearer t0ken"),
        ({"username": "ann", "password": "pw"}, "Authorization", "Basic YW5uOnB3"),
        ({"headers": {"X-Api-Key": "k"}}, "X-Api-Key", "k"),
    ],
)
def test_credentials_reach_the_receiver(settings, header, value):
    with Receiver() as server:
        Poster(ReceiverSettings(**settings)).post(server.url, [])
    assert server.headers[0][header] == value


@pytest.mark.parametrize("status", [302, 307, 401, 500])
def test_anything_but_success_is_an_error_that_keeps_the_path_secret(status):
    with Receiver() as server, pytest.raises(UnavailableError) as failure:
        server.status = status
        Poster(ReceiverSettings()).post(f"{server.url}/s3cret", [])
    assert str(failure.value) == f"{server.url.removeprefix('http://')} answered HTTP {status}"
    assert server.paths == ["/s3cret"]


def test_a_certificate_is_verified(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    subject = ["-subj", "/CN=receiver", "-addext", "subjectAltName=IP:127.0.0.1"]
    run_tool(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-keyout",
        key,
        "-out",
        certificate,
        *subject,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Receiver(tls) as server:
        with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            Poster(ReceiverSettings()).post(server.url, ["refused"])
        Poster(ReceiverSettings(ca_file=certificate)).post(server.url, ["trusted"])
    assert server.alerts == ["trusted"]


def test_a_missing_ca_file_is_an_error_at_the_start(tmp_path):
    with pytest.raises(MonitorError, match="ca_file"):
        Poster(ReceiverSettings(ca_file=tmp_path / "none.pem"))
