"""Certificates and OAuth tokens, for either client. No message here quotes a secret."""

import base64
import json
import ssl
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

from monitor.core.errors import MonitorError
from monitor.stream.client.port import CALL_SECONDS, KafkaTrouble
from monitor.stream.settings import KafkaSettings, SaslSettings, TlsSettings


def security_protocol(settings: KafkaSettings) -> str:
    return ("SASL_" if settings.sasl else "") + ("SSL" if settings.tls else "PLAINTEXT")


def tls_context(tls: TlsSettings) -> ssl.SSLContext:
    part = "ca_file"
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.cert_file:
            part = "cert_file with key_file and key_password"
            # With no password at all, OpenSSL would ask for one on the terminal.
            password = tls.key_password.get_secret_value() if tls.key_password else ""
            context.load_cert_chain(tls.cert_file, tls.key_file, password)
    except OSError as error:
        raise MonitorError(f"kafka.tls: cannot load {part}: {error.strerror}") from None
    return context


def oauth_token(sasl: SaslSettings) -> str:
    try:
        if sasl.token_file:
            return sasl.token_file.read_text("utf-8-sig").strip()
        assert sasl.token_url and sasl.username and sasl.password
        form = {"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {})
        client = f"{quote_plus(sasl.username)}:{quote_plus(sasl.password.get_secret_value())}"
        request = Request(sasl.token_url, urlencode(form).encode())
        request.add_unredirected_header(
            "Authorization", f"Basic {base64.b64encode(client.encode()).decode()}"
        )
        with urlopen(request, timeout=CALL_SECONDS) as response:
            return str(json.load(response)["access_token"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = error if isinstance(error, OSError) else "it holds no token"
        raise KafkaTrouble(f"kafka.sasl: no token from {sasl.token_file or 'token_url'}: {cause}") from None
