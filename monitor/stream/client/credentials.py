"""Certificates and OAuth tokens, for either client. No message here quotes a secret."""

import json
import ssl
from urllib.parse import quote_plus, urlencode

from pydantic import SecretStr

from monitor.core.errors import MonitorError, UnavailableError
from monitor.core.http import HttpClient, authorization, verifying_context
from monitor.stream.client.port import CALL_SECONDS, KafkaTrouble
from monitor.stream.settings import KafkaSettings, SaslSettings, TlsSettings


def security_protocol(settings: KafkaSettings) -> str:
    return ("SASL_" if settings.sasl else "") + ("SSL" if settings.tls else "PLAINTEXT")


def tls_context(tls: TlsSettings) -> ssl.SSLContext:
    context = verifying_context("kafka.tls", tls.ca_file)
    if tls.cert_file:
        # With no password at all, OpenSSL would ask for one on the terminal.
        password = tls.key_password.get_secret_value() if tls.key_password else ""
        try:
            context.load_cert_chain(tls.cert_file, tls.key_file, password)
        except OSError as error:
            raise MonitorError(
                f"kafka.tls: cannot load cert_file with key_file and key_password: {error.strerror}"
            ) from None
    return context


def oauth_token(sasl: SaslSettings) -> str:
    try:
        if sasl.token_file:
            return sasl.token_file.read_text("utf-8-sig").strip()
        assert sasl.token_url and sasl.username and sasl.password
        form = {"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {})
        login = quote_plus(sasl.username), SecretStr(quote_plus(sasl.password.get_secret_value()))
        client = HttpClient("kafka.sasl", authorization(*login), CALL_SECONDS)
        return str(json.loads(client.request(sasl.token_url, urlencode(form).encode()))["access_token"])
    except (OSError, UnavailableError, ValueError, KeyError, TypeError) as error:
        cause = error if isinstance(error, OSError | UnavailableError) else "it holds no token"
        raise KafkaTrouble(f"kafka.sasl: no token from {sasl.token_file or 'token_url'}: {cause}") from None
