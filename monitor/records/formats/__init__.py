"""Each format turns a payload into plain objects and lists. What they mean is the mapping's business."""

from importlib import import_module

from monitor.records.formats.base import Format
from monitor.records.settings import RecordsSettings


def format_for(settings: RecordsSettings) -> Format:
    module = import_module(f"{__name__}.{settings.format}")
    form: Format = getattr(module, settings.format.capitalize())(settings)
    return form
