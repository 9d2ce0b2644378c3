"""Debian's ClickHouse, unpacked in the lab's cache and run on loopback."""

import json
import os
import socket
import subprocess
import time
from pathlib import Path
from typing import IO, Any

from . import parts
from .errors import LabError

START_TIMEOUT = 60.0
SETTINGS = """<yandex>
  <logger><level>warning</level><console>1</console></logger>
  <listen_host>127.0.0.1</listen_host> <tcp_port>{port}</tcp_port>
  <path>{folder}/data/</path> <timezone>UTC</timezone>
  <mark_cache_size>5368709120</mark_cache_size>
  <profiles><default/></profiles> <quotas><default/></quotas>
  <users><default>
    <password/> <networks><ip>127.0.0.1</ip></networks>
    <profile>default</profile> <quota>default</quota>
  </default></users>
</yandex>
"""


class ClickHouse:
    """Use it in a `with`. All that it writes is in `folder`."""

    def __init__(self, folder: Path):
        self._folder = folder
        self._root = parts.clickhouse()
        libraries = [self._root / name / "x86_64-linux-gnu" for name in ("usr/lib", "lib")]
        self._env = os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, libraries)),
                                  "HOME": str(folder), "TZ": "UTC"}
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self._port = spare.getsockname()[1]

    def __enter__(self) -> "ClickHouse":
        config = self._folder / "config.xml"
        config.write_text(SETTINGS.format(port=self._port, folder=self._folder))
        with open(self._folder / "log", "wb") as log:
            self._server = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", self._root / "usr/sbin/clickhouse-server",
                 f"--config-file={config}"],
                env=self._env, cwd=self._folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        deadline = time.monotonic() + START_TIMEOUT
        while self._server.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self._port)) == 0:
                    return self
            time.sleep(0.1)
        self.__exit__()
        raise LabError(f"ClickHouse did not start:\n{(self._folder / 'log').read_text()[-2000:]}")

    def __exit__(self, *_: object) -> None:
        self._server.kill()
        self._server.wait()

    def client(self, *words: str, given: bytes | IO[bytes] = b"") -> str:
        source: dict[str, Any] = {"input" if isinstance(given, bytes) else "stdin": given}
        done = subprocess.run(
            [self._root / "usr/bin/clickhouse-client", "--host=127.0.0.1", f"--port={self._port}",
             *words], env=self._env, cwd=self._folder, capture_output=True, check=False, **source)
        if done.returncode:
            raise LabError(f"clickhouse-client failed: {done.stderr.decode()[:2000]}")
        return str(done.stdout.decode())

    def load(self, table: str, rows: bytes | IO[bytes]) -> None:
        self.client("-q", f"INSERT INTO xentrail.{table}_v2 FORMAT RowBinary", given=rows)

    def ask(self, query: str) -> list[dict[str, Any]]:
        lines = self.client("--format=JSONEachRow", "--output_format_json_quote_64bit_integers=0",
                            given=query.encode())
        return [json.loads(line) for line in lines.splitlines()]
