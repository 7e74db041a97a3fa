"""Fill the kernels' disk cache, by scoring a few records with every step that has a kernel."""

import tempfile
from pathlib import Path

import yaml

from monitor.cli.main import app
from monitor.detect.settings import DetectorSettings
from monitor.pipeline.pipeline import Pipeline
from monitor.records.settings import RecordsSettings
from monitor.simulate import FEATURES, Fault, Fleet

RECORDS = {
    "time": "ts",
    "features": ["speed", "power"],
    "drop_duplicates": True,
    "assemble": {"window": "1s"},
    "derive": {"power": "rate(energy)"},
    "mode": {"field": "gear"},
    "running": {"when": "speed > 0"},
    "sample": "1s",
}

with tempfile.TemporaryDirectory() as folder:
    data, config, output = (Path(folder, name) for name in ("data.csv", "monitor.yaml", "scores.csv"))
    rows = (f"{1_700_000_000 + row},{1 + row % 3},{row * row},1\n" for row in range(10))
    data.write_text("ts,speed,energy,gear\n" + "".join(rows))
    for method in ("plain", "adaptive"):
        config.write_text(yaml.safe_dump({"records": RECORDS, "detector": {"method": method}}))
        app(["score", str(data), "--config", str(config), "--output", str(output)], standalone_mode=False)

# Only a live monitor keeps heartbeats, and the evidence of an open incident.
live = Pipeline("", RecordsSettings(features=FEATURES), DetectorSettings(), keeps_log=True)
fleet = Fleet(pumps=1, faults=[Fault(0, "blockage", 1000, 1200)])
for _ in range(12):
    live.process(fleet.take(100), now=1)
