"""Guests for build/fake-xentrail; see fakes/guests.c."""

import contextlib
import os
import shutil
import socket
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

Server = Callable[[socket.socket], None]


class Guests:
    """`serve` is called on a thread with each connection."""

    def __init__(self) -> None:
        # A socket's path must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="xt"))
        self.env = os.environ | {"XENTRAIL_FAKE_GUESTS": str(self.folder)}
        self._listeners: list[socket.socket] = []

    def add(self, name: str, serve: Server | None = None, uuid: str = "") -> Server | None:
        place = self.folder / str(2 + len(list(self.folder.iterdir())))
        place.mkdir()
        (place / "name").write_text(name)
        (place / "uuid").write_text(uuid)
        if serve:
            listener = socket.create_server(str(place / "socket"), family=socket.AF_UNIX)
            self._listeners.append(listener)
            threading.Thread(target=self._accept, args=(listener, serve), daemon=True).start()
        return serve

    @staticmethod
    def _accept(listener: socket.socket, serve: Server) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

    def close(self) -> None:
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        shutil.rmtree(self.folder)
