"""A `foreshadow run` with a state, on loopback, and what it costs."""

import json
import os
import re
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))
PATIENCE_SECONDS = 60


@dataclass
class Daemon:
    process: subprocess.Popen[bytes]
    listen: str
    folder: Path

    def get(self, path: str) -> str | None:
        try:
            with HTTP.open(f"http://{self.listen}{path}", timeout=10) as response:
                return str(response.read().decode())
        except OSError:
            return None

    def series(self) -> list[str]:
        return [line for line in (self.get("/metrics") or "").splitlines() if line.startswith("foreshadow_")]

    def total(self, name: str, label: str = "") -> int:
        lines = [line for line in self.series() if re.match(f"foreshadow_{name}[{{ ]", line) and label in line]
        return round(sum(float(line.rpartition(" ")[2]) for line in lines))

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def state_mib(self) -> float:
        return sum(path.stat().st_size for path in (self.folder / "state").iterdir()) / 2**20

    def failure(self, what: str) -> SystemExit:
        return SystemExit(f"{what}; the daemon's log ends:\n{(self.folder / 'log').read_text()[-3000:]}")

    def wait(self, condition: Callable[[], object], what: str, pause: float = 0.02) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise self.failure(f"waited in vain for {what}")
            time.sleep(pause)


@contextmanager
def running(binary: Path, settings: dict[str, Any]) -> Iterator[Daemon]:
    """Its records come on its standard output, unless the settings name a sink. `None` unsets a key."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        listen = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {"state": "state", "listen": listen, "sink.file.path": "-", **settings}
    settings = {key: value for key, value in settings.items() if value is not None}
    if "source.kafka.brokers" in settings:
        settings["source.kafka.group"] = f"load-{time.time_ns()}"
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("wb") as log:
        config = Path(folder, "config.toml")
        config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
        command = [str(binary.resolve()), "run", "--config", str(config)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, bufsize=0, pipesize=1 << 20) as process:
            try:
                yield Daemon(process, listen, Path(folder))
            finally:
                process.kill()
