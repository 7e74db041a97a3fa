"""TLS, SASL and ACLs, on a broker that demands them. The monitor has only what docs/security.md lists.

The broker also has a managed service's rules on topics, tokens, sessions and the size of a request.
"""

import base64
import json
import random
import socket
import ssl
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
import trustme
from cryptography.hazmat.primitives import serialization as pem
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from monitor.config.settings import load_settings
from monitor.stream.client.connect import connect
from monitor.stream.client.credentials import tls_context
from monitor.stream.client.history import stretches_of
from monitor.stream.client.watchdog import within
from monitor.stream.settings import TlsSettings
from tests.support.broker import Broker, free_port
from tests.support.receiver import Receiver
from tests.support.rig import Rig, get, readings, wait_for
from tests.support.tools import ROOT, run_tool, tool

PASSWORD = "correct-horse-battery"


def write_identity(certificate, path, password=None):
    key = pem.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    lock = pem.BestAvailableEncryption(password.encode()) if password else pem.NoEncryption()
    path.write_bytes(
        key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, lock)
        + certificate.cert_chain_pems[0].bytes()
    )
    return str(path)


@pytest.fixture(scope="module")
def guarded(java, tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("guarded"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    write_identity(authority.issue_cert("monitor", common_name="monitor"), folder / "client.pem", PASSWORD)
    modules, listener = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": write_identity(authority.issue_cert("127.0.0.1"), folder / "broker.pem"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:.*CN=([a-z]+).*/$1/",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        f"{listener}.plain.sasl.jaas.config": f"{modules}.plain.PlainLoginModule required "
        f'user_monitor="{PASSWORD}";',
        f"{listener}.scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
        f"{listener}.oauthbearer.sasl.jaas.config": f"{modules}.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker";',
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "create.topic.policy.class.name": "ManagedService$TopicRules",
        f"{listener}.oauthbearer.sasl.server.callback.handler.class": "ManagedService$Tokens",
        "group.min.session.timeout.ms": 6000,
        "socket.request.max.bytes": 1_046_528,
    }
    scram = ["--add-scram", f"SCRAM-SHA-512=[name=monitor,password={PASSWORD}]"]
    tool("javac")
    listeners = {"SSL": free_port(), "SASL_SSL": free_port()}
    plugins = ROOT / "tests/support/ManagedService.java"
    with Broker(folder, None, listeners, properties, scram, plugins) as broker:
        yield broker


def token():
    parts = {"alg": "none"}, {"sub": "monitor", "iat": int(time.time()), "exp": int(time.time()) + 3600}
    return (
        ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)
        + "."
    )


@pytest.fixture
def token_url():
    class Issuer(BaseHTTPRequestHandler):
        def do_POST(self):
            known = (
                self.headers["Authorization"]
                == "Basic " + base64.b64encode(f"monitor:{PASSWORD}".encode()).decode()
            )
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200 if known else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": token()} if known else {}).encode())

    with HTTPServer(("127.0.0.1", 0), Issuer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()


@pytest.fixture
def make(guarded, tmp_path, client):
    rigs = []

    def make(listener="SASL_SSL", host="127.0.0.1", allowed=True, tls=(), **sasl):
        tls = {"ca_file": str(guarded.folder / "ca.pem")} | dict(tls)
        kafka = {"bootstrap_servers": f"{host}:{guarded.ports[listener]}", "client": client, "tls": tls}
        rigs.append(rig := Rig(guarded.bootstrap, tmp_path, 2, kafka=kafka | {"sasl": sasl or None}))
        with rig.operator() as admin:
            admin.create_acls(least_privilege(rig) if allowed else least_privilege(rig)[:-1])
        rig.send(readings(["k"], 5))
        return rig

    yield make
    for rig in rigs:
        rig.close()


def least_privilege(rig):
    grants = [
        ("TOPIC", rig.topic, "LITERAL", "READ"),
        *(
            ("TOPIC", f"{rig.name}.", "PREFIXED", what)
            for what in ("READ", "WRITE", "CREATE", "DESCRIBE_CONFIGS")
        ),
        ("GROUP", rig.name, "PREFIXED", "READ"),
        ("TRANSACTIONAL_ID", f"{rig.name}.", "PREFIXED", "WRITE"),
    ]
    return [
        ACL(
            "User:monitor",
            "*",
            ACLOperation[what],
            ACLPermissionType.ALLOW,
            ResourcePattern(ResourceType[kind], name, ACLResourcePatternType[match]),
        )
        for kind, name, match, what in grants
    ]


@pytest.mark.parametrize("way", ["mutual TLS", "PLAIN", "token_file", "token_url"])
def test_each_way_to_sign_in_works_with_the_listed_acls(make, guarded, tmp_path, token_url, way):
    identity = str(guarded.folder / "client.pem")
    (tmp_path / "token").write_text(token() + "\n")
    login = {"username": "monitor", "password": PASSWORD}
    oauth = {"mechanism": "OAUTHBEARER", "extensions": {"logicalCluster": "lkc-1", "identityPoolId": "p-1"}}
    rig = make(
        **{
            "mutual TLS": {
                "listener": "SSL",
                "tls": {"cert_file": identity, "key_file": identity, "key_password": PASSWORD},
            },
            "PLAIN": {"mechanism": "PLAIN", **login},
            "token_file": {**oauth, "token_file": str(tmp_path / "token")},
            "token_url": {**oauth, "token_url": token_url, **login},
        }[way]
    )
    rig.catch_up()
    assert len(rig.read("scores")) == 5


def test_scram_works_and_its_password_shows_nowhere(make):
    rig = make(mechanism="SCRAM-SHA-512", username="monitor", password="${SECRET}")
    process = rig.spawn(SECRET=PASSWORD)
    wait_for(rig.is_caught_up)
    assert len(rig.read("scores")) == 5
    pages = [get(process, path)[1] for path in ("/", "/metrics", "/healthz", "/readyz")]
    assert all(pages)
    assert PASSWORD not in "".join([process.log.read_text(), *pages])


def test_what_cannot_be_trusted_or_is_not_allowed_stops_it_with_one_line(make, guarded):
    login = {"mechanism": "SCRAM-SHA-512", "username": "monitor", "password": PASSWORD}
    cases = {
        "authentication": make(**login | {"password": f"{PASSWORD}-not"}),
        "certificate": make(**login, tls={"ca_file": str(guarded.folder / "other-ca.pem")}),
        "verif": make(**login, host="localhost"),
        "authorization": make(**login, allowed=False),
        "cannot load ca_file": make(**login, tls={"ca_file": "missing.pem"}),
    }
    cases["kafka.session_timeout"] = make(**login)
    cases["kafka.session_timeout"].configure(kafka={"session_timeout": "3s"})
    processes = {words: rig.spawn() for words, rig in cases.items()}
    for words, process in processes.items():
        assert process.wait(120) == 1
        log = process.log.read_text()
        assert words in log.splitlines()[-1].lower(), log
        assert PASSWORD not in log
        assert "Traceback" not in log


def test_topics_are_created_with_the_settings_that_the_service_allows(make):
    rig = make(mechanism="PLAIN", username="monitor", password=PASSWORD)
    rig.catch_up()
    configs = rig.admin.configs(f"{rig.name}.state")
    assert (configs["cleanup.policy"], int(configs["segment.bytes"])) == ("compact", 50 << 20)


def test_a_large_commit_goes_in_requests_that_the_service_takes(guarded, tmp_path, client):
    with closing(Rig(guarded.bootstrap, tmp_path, 12, kafka={"client": client})) as rig:
        messages = [(rig.topic, row % 12, None, random.randbytes(100_000)) for row in range(120)]
        with closing(connect(load_settings(rig.config).kafka).writer()) as writer:
            within(30, lambda: writer.write(messages))
        assert sum(map(len, stretches_of(rig.admin, rig.topic).values())) == 120


def test_an_authority_without_key_usage_is_trusted_where_python_is_strict(tmp_path, monkeypatch):
    def as_from_python_3_13(**options):
        context = default_context(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    default_context = ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", as_from_python_3_13)
    new = ["req", "-x509", "-newkey", "ed25519", "-nodes"]
    run_tool("openssl", *new, "-subj", "/CN=ca", "-keyout", "ca.key", "-out", "ca.pem", cwd=tmp_path)
    leaf = [
        "-subj",
        "/CN=broker",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-CA",
        "ca.pem",
        "-CAkey",
        "ca.key",
    ]
    run_tool("openssl", *new, *leaf, "-keyout", "broker.key", "-out", "broker.pem", cwd=tmp_path)
    served = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    served.load_cert_chain(tmp_path / "broker.pem", tmp_path / "broker.key")

    def shake_hands(context, host="127.0.0.1"):
        with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as connection:
            context.wrap_socket(connection, server_hostname=host).close()

    ours = tls_context(TlsSettings(ca_file=tmp_path / "ca.pem"))
    with Receiver(served) as server:
        shake_hands(ours)
        for refusing in ((as_from_python_3_13(cafile=tmp_path / "ca.pem"),), (ours, "other.test")):
            with pytest.raises(ssl.SSLCertVerificationError):
                shake_hands(*refusing)
