"""Tell the errors that no retry would mend from those that may pass, for either client."""

from monitor.stream.client.port import KafkaRefusal, KafkaTrouble

_NO_TRANSACTIONS = "The monitor needs Kafka 2.8 or later, with transactions"
_ADVICE = {
    "authorization": "",
    "authentication": "",
    "saslmechanism": "",
    "toolarge": "",
    "policyviolation": "",
    "invalidconfig": "",
    "invalidsessiontimeout": "Keep kafka.session_timeout within the broker's group.min.session.timeout.ms, "
    "6s by default, and its group.max.session.timeout.ms",
    "incompatiblebrokerversion": _NO_TRANSACTIONS,
    "unsupportedfeature": _NO_TRANSACTIONS,
}
"""By a part of the error's name, which one client writes as InvalidConfig and the other as INVALID_CONFIG."""


def advice_on(name: str) -> str | None:
    """Return None unless the error is a refusal."""
    folded = name.replace("_", "").lower()
    return next((advice for part, advice in _ADVICE.items() if part in folded), None)


def translated(name: str, text: str) -> KafkaRefusal | KafkaTrouble:
    if (advice := advice_on(name)) is None:
        return KafkaTrouble(text)
    cause = text if name in text else f"{name}: {text}"
    return KafkaRefusal(f"Kafka refused: {cause}{f'. {advice}.' if advice else ''}")
