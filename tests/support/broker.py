"""A real single-node Apache Kafka on loopback. Run as a module, it serves in the foreground."""

import hashlib
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
JARS = Path(__file__).parents[2] / ".cache" / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def missing_programs():
    """Return why no broker can be started here, or None."""
    if not shutil.which("java"):
        return "Kafka needs Java 17 or newer, and `java` is not on PATH"
    if not (JARS.exists() or shutil.which("mvn")):
        return "fetching Kafka needs Maven, and `mvn` is not on PATH"
    return None


def _fetch_jars():
    JARS.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=JARS.parent) as draft:
        command = [
            "mvn",
            "-q",
            "-B",
            "-f",
            POM,
            "dependency:copy-dependencies",
            f"-DoutputDirectory={draft}/jars",
        ]
        subprocess.run(command, check=True)
        if not JARS.exists():
            Path(draft, "jars").rename(JARS)


class Broker:
    """A context manager, with `start` and `stop`. It keeps its data and ports across restarts."""

    def __init__(self, folder, port=None, listeners=None, properties=None, format_options=()):
        """`listeners` adds ports, by the name of their security protocol."""
        self.folder = Path(folder)
        self.ports = {"PLAINTEXT": port or free_port()} | (listeners or {})
        self.bootstrap = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        self.process = None
        controller = f"127.0.0.1:{free_port()}"
        addresses = ",".join(f"{name}://127.0.0.1:{number}" for name, number in self.ports.items())
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"{addresses},CONTROLLER://{controller}",
            "advertised.listeners": f"{addresses},CONTROLLER://{controller}",
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,"
            + ",".join(f"{n}:{n}" for n in self.ports),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.bootstrap.servers": controller,
            "log.dirs": self.folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 16 << 20,
        } | (properties or {})
        self.folder.mkdir(parents=True, exist_ok=True)
        self._properties = self.folder / "server.properties"
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        if not JARS.exists():
            _fetch_jars()
        formatting = ["format", "--standalone", "-t", "b3V0bGllci1tb25pdG9yIQ", "-c", self._properties]
        command = _java("-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", *formatting, *format_options)
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        log = self.folder / "broker.log"
        with log.open("w") as output:
            command = _java("-Xmx768m", "kafka.Kafka", self._properties)
            self.process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        deadline = time.monotonic() + 120
        while "Kafka Server started" not in log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.2)
        return self

    def stop(self, cleanly=False):
        self.process.send_signal(signal.SIGTERM if cleanly else signal.SIGKILL)
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


def _java(*arguments):
    return ["java", "-XX:+UseSerialGC", "-cp", f"{JARS}/*", *map(str, arguments)]


def main():
    if reason := missing_programs():
        sys.exit(f"error: {reason}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="kafka-") as folder, Broker(folder, port=9092) as broker:
        print(f"Kafka is listening on {broker.bootstrap}. Ctrl-C stops it and drops its data.", flush=True)
        with suppress(KeyboardInterrupt):
            sys.exit(broker.process.wait())


if __name__ == "__main__":
    main()
