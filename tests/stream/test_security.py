"""TLS, SASL and ACLs, on a broker that demands them. The monitor has only what docs/security.md lists."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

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

from tests.support.broker import Broker, free_port
from tests.support.rig import Rig, get, readings, wait_for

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
    }
    scram = ["--add-scram", f"SCRAM-SHA-512=[name=monitor,password={PASSWORD}]"]
    with Broker(folder, None, {"SSL": free_port(), "SASL_SSL": free_port()}, properties, scram) as broker:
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
    rig = make(
        **{
            "mutual TLS": {
                "listener": "SSL",
                "tls": {"cert_file": identity, "key_file": identity, "key_password": PASSWORD},
            },
            "PLAIN": {"mechanism": "PLAIN", **login},
            "token_file": {"mechanism": "OAUTHBEARER", "token_file": str(tmp_path / "token")},
            "token_url": {"mechanism": "OAUTHBEARER", "token_url": token_url, **login},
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
    processes = {words: rig.spawn() for words, rig in cases.items()}
    for words, process in processes.items():
        assert process.wait(120) == 1
        log = process.log.read_text()
        assert words in log.splitlines()[-1].lower(), log
        assert PASSWORD not in log
        assert "Traceback" not in log
