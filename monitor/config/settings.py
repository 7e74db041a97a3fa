"""The whole config, put together from the sections that each folder declares."""

from pathlib import Path
from typing import Any, Literal, Self, overload

import msgspec
from pydantic import Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from monitor.config.file import read_config
from monitor.config.section import Section
from monitor.detect.settings import DetectorSettings
from monitor.export.settings import HttpSettings, NotifySettings
from monitor.pipeline.groups import Group
from monitor.pipeline.registry import KeySettings
from monitor.records.settings import RecordsSettings
from monitor.stream.settings import AlertsSettings, KafkaName, KafkaSettings, StateSettings, Topics


class FileSettings(Section):
    """The part of a config that matters to commands on files."""

    name: KafkaName = "monitor"
    records: RecordsSettings = Field(default_factory=RecordsSettings)
    detector: DetectorSettings = Field(default_factory=DetectorSettings)
    keys: KeySettings = Field(default_factory=KeySettings)
    groups: tuple[Group, ...] = ()

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        self.__dict__["records"] = self.records.with_groups(self.groups)
        self.records.check_names()
        features = self.records.formulas()
        sections = {f"groups[{at}].detector": it.detector for at, it in enumerate(self.groups) if it.detector}
        for path, detector in ({"detector": self.detector} | sections).items():
            if self.records.features and (unknown := [it for it in detector.sensors if it not in features]):
                raise ValueError(
                    f"{path}.sensors names {', '.join(unknown)}, which records.features does not"
                )
            if path in sections and "method" in detector.model_fields_set:
                raise ValueError(f"{path}.method: all keys share one method. Set it under detector")
        return self


_SCORING = [name for name in FileSettings.model_fields if name not in ("name", "keys")]


class Settings(FileSettings):
    name: KafkaName = Field(...)
    """Has no default here: two monitors of one name would share a group and a state topic."""
    kafka: KafkaSettings
    state: StateSettings = Field(default_factory=StateSettings)
    alerts: AlertsSettings = Field(default_factory=AlertsSettings)
    http: HttpSettings = Field(default_factory=HttpSettings)
    notify: NotifySettings = Field(default_factory=NotifySettings)

    _scoring: bytes = PrivateAttr(b"")

    @property
    def allows_direct(self) -> bool:
        """Whether each key's records can be expected in one partition."""
        return self.records.key_is_kafka_key or self.kafka.partitioned_by_key

    @property
    def scoring(self) -> bytes:
        """The sections that decide what becomes of a record, as they were written, without the registry's."""
        return self._scoring

    def with_scoring(self, scoring: bytes) -> Self:
        """Return these settings with an earlier `scoring`, or as they are if that is no longer valid."""
        if scoring == self._scoring:
            return self
        try:
            given = msgspec.json.decode(scoring, type=dict[str, Any])
            if given.get("records", {}).get("format") == "registry":
                given["records"]["registry"] = self.records.registry
            earlier = FileSettings.model_validate(given)
        except ValueError:
            return self
        settings = self.model_copy(update={name: getattr(earlier, name) for name in _SCORING})
        settings._scoring = scoring
        return settings

    @model_validator(mode="wrap")
    @classmethod
    def _keep_scoring(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        settings = validate(given)
        if isinstance(given, dict):
            sections = {name: given[name] for name in _SCORING if name in given}
            plain = msgspec.to_builtins(
                sections, enc_hook=lambda it: it.model_dump(mode="json", exclude_unset=True)
            )
            plain.get("records", {}).pop("registry", None)  # It holds a password.
            settings._scoring = msgspec.json.encode(plain)
        return settings

    @property
    def topics(self) -> Topics:
        return Topics.named(self.name, self.kafka, self.alerts, self.state)

    @model_validator(mode="after")
    def _topics_are_distinct(self) -> Self:
        for topic in self.topics:
            if len(roles := [role for role, name in self.topics._asdict().items() if name == topic]) > 1:
                raise ValueError(f"{topic} is the topic for both {' and '.join(roles)}. Give each its own")
        return self


@overload
def load_settings(path: Path, live: Literal[True] = True) -> Settings: ...
@overload
def load_settings(path: Path, live: bool) -> FileSettings: ...
def load_settings(path: Path, live: bool = True) -> FileSettings:
    """Read a config file. Unless `live`, the sections about Kafka and HTTP are skipped, secrets and all."""
    if live:
        return read_config(path, Settings)
    return read_config(
        path, FileSettings, skip=Settings.model_fields.keys() - FileSettings.model_fields.keys()
    )
