"""A real single-node Apache Kafka on loopback. Run as a module, it serves in the foreground."""

import os
import re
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
CACHE = Path(__file__).parents[2] / ".cache"
VERSION = "4.3.1"
JARS = CACHE / f"kafka-{VERSION}"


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


def _jars(version):
    CACHE.mkdir(exist_ok=True)
    if not (jars := CACHE / f"kafka-{version}").exists():
        with tempfile.TemporaryDirectory(dir=CACHE) as draft:
            options = [f"-Dkafka.version={version}", f"-DoutputDirectory={draft}/jars"]
            subprocess.run(
                ["mvn", "-q", "-B", "-f", POM, "dependency:copy-dependencies", *options], check=True
            )
            if not jars.exists():
                Path(draft, "jars").rename(jars)
    return jars


_SETTINGS = {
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
}


class _Server:
    """A context manager, with `start` and `stop`. It keeps its data and ports across restarts."""

    def __init__(self, folder, version, port):
        self.folder, self.bootstrap, self.process = Path(folder), f"127.0.0.1:{port}", None
        self.folder.mkdir(parents=True, exist_ok=True)
        self._properties = self.folder / "server.properties"
        self._class_path = f"{_jars(version)}/*{os.pathsep}{self.folder / 'plugins'}"
        self._configure(_SETTINGS | {"log.dirs": self.folder / "data"})

    def _configure(self, settings):
        """A later line wins."""
        with self._properties.open("a") as file:
            file.writelines(f"{name}={value}\n" for name, value in settings.items())

    def _java(self, *arguments):
        return ["java", "-XX:+UseSerialGC", "-cp", self._class_path, *map(str, arguments)]

    def start(self):
        log = self.folder / "broker.log"
        with log.open("w") as output:
            command = self._java("-Xmx768m", "kafka.Kafka", self._properties)
            self.process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        deadline = time.monotonic() + 120
        while not re.search(r"Kafka Server started|KafkaServer id=\d+\] started", log.read_text()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.2)
        return self

    def stop(self, cleanly=False):
        self.process.send_signal(signal.SIGTERM if cleanly else signal.SIGKILL)
        self.process.wait()

    def restart_with(self, properties):
        self.stop(cleanly=True)
        self._configure(properties)
        self.start()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class Broker(_Server):
    def __init__(self, folder, port=None, listeners=None, properties=None, format_options=(), plugins=None):
        """`listeners` adds ports, by the name of their security protocol. `plugins` is a Java source file."""
        self.ports = {"PLAINTEXT": port or free_port()} | (listeners or {})
        super().__init__(folder, VERSION, self.ports["PLAINTEXT"])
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
        }
        self._configure(settings | (properties or {}))
        if plugins:
            _run(["javac", "-cp", self._class_path, "-d", self.folder / "plugins", plugins])
        formatting = ["format", "--standalone", "-t", "b3V0bGllci1tb25pdG9yIQ", "-c", self._properties]
        _run(self._java("-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", *formatting, *format_options))


class ZooKeeperBroker(_Server):
    """A release before 4.0, with a ZooKeeper of its own."""

    def __init__(self, folder, version, properties=None):
        super().__init__(folder, version, free_port())
        self._keeper_port = free_port()
        own = {
            "listeners": f"PLAINTEXT://{self.bootstrap}",
            "zookeeper.connect": f"127.0.0.1:{self._keeper_port}",
        }
        self._configure(own | {"zookeeper.connection.timeout.ms": 60_000} | (properties or {}))

    def __enter__(self):
        config = self.folder / "zookeeper.properties"
        config.write_text(
            f"dataDir={self.folder / 'zookeeper'}\nclientPort={self._keeper_port}\n"
            "clientPortAddress=127.0.0.1\nadmin.enableServer=false\n"
        )
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        command = self._java("-Xmx128m", "-Dzookeeper.jmx.log4j.disable=true", main, config)
        self._keeper = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self._keeper.kill()
        self._keeper.wait()


def _run(command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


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
