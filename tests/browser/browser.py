"""Debian's Chromium, through playwright-core, and what the viewer's tests do with it."""

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from xenlab.paths import BUILD

WINDOW = {"width": 1400, "height": 860}
SETTLED = """() => !document.querySelector('[aria-busy="true"]:not([hidden] *, [hidden])')"""
PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


class BrowserError(Exception):
    pass


@contextlib.contextmanager
def viewing(*words: str | Path, **options: Any) -> Iterator[str]:
    """Run `xentrail view`, and give its address."""
    with subprocess.Popen([BUILD / "xentrail", "view", *words], stdout=subprocess.PIPE, text=True,
                          **options) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
            said = server.communicate()[1] or ""
        if server.returncode or "Sanitizer" in said or "runtime error" in said:
            raise BrowserError(f"the viewer ended with status {server.returncode}:\n{said}")


class Browser:
    def __init__(self) -> None:
        chromium = shutil.which("chromium") or "chromium"
        self._driver = subprocess.Popen(
            ["node", Path(__file__).with_name("driver.cjs"), chromium],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
            env=os.environ | {"NODE_PATH": str(BUILD / "node/node_modules")})

    def close(self) -> None:
        self._driver.communicate()

    def call(self, method: str, *arguments: object, **where: str) -> Any:
        """A method of Playwright's page, of its `owner` such as the mouse, or of a `selector`."""
        assert self._driver.stdin and self._driver.stdout
        print(json.dumps({"method": method, "arguments": arguments, **where}),
              file=self._driver.stdin, flush=True)
        answer = json.loads(self._driver.stdout.readline() or '{"error": "the driver has ended"}')
        if "error" in answer:
            raise BrowserError(answer["error"])
        return answer.get("result")

    def open(self, address: str, awaited: str = "#lanes", **options: object) -> None:
        self.call("open", dict(options, viewport=options.get("viewport", WINDOW)))
        self.call("goto", address)
        self.wait_for(awaited)

    def wait_for(self, selector: str) -> None:
        self.call("waitForSelector", selector)
        self.settle()

    def settle(self) -> None:
        """Until nothing in sight waits for the server."""
        self.call("evaluate", "new Promise((done) => { const look = () => "
                  f"({SETTLED})() ? done() : setTimeout(look, 5); look(); }})")
        self.call("evaluate", PAINTED)

    def click(self, selector: str) -> None:
        self.call("click", selector)
        self.settle()

    def press(self, *keys: str) -> None:
        for key in keys:
            self.call("press", key, owner="keyboard")
        self.settle()

    def filter(self, text: str) -> None:
        self.call("fill", "#filter", text)
        self.press("Enter")
        self.wait_for('#filter[aria-expanded="false"]')

    def text(self, selector: str) -> str:
        return str(self.call("innerText", selector))

    def rows(self, selector: str) -> list[list[str]]:
        """The cells of a table's body."""
        lines = json.dumps(selector + " tr")
        return list(self.call("evaluate", f"""[...document.querySelectorAll({lines})]
            .filter((row) => row.querySelector("td"))
            .map((row) => [...row.cells].map((cell) => cell.textContent))"""))

    def view(self) -> dict[str, str]:
        """What the address says, which is written a moment after each change."""
        self.call("waitForTimeout", 200)
        return dict(parse_qsl(self.call("url").partition("#")[2]))

    def span(self) -> tuple[int, int]:
        view = self.view()
        return int(view["from"]), int(view["to"])

    def locate(self, lane: str, time: float) -> tuple[float, float]:
        """The point of the window at that time, in the lane with that title."""
        start, end = self.span()
        label = self.call("boundingBox", selector=f"#labels [title={json.dumps(lane)}]")
        canvas = self.call("boundingBox", selector="#lanes")
        return (canvas["x"] + canvas["width"] * (time - start) / (end - start),
                label["y"] + label["height"] * 0.6)

    def hover(self, lane: str, time: float) -> str:
        self.call("move", *self.locate(lane, time), owner="mouse")
        return self.text("#tooltip")

    def drag(self, start: tuple[float, float], end: tuple[float, float]) -> None:
        self.call("move", *start, owner="mouse")
        self.call("down", owner="mouse")
        self.call("move", *end, {"steps": 4}, owner="mouse")
        self.call("up", owner="mouse")
        self.settle()

    def photograph(self, path: str | Path) -> None:
        self.call("screenshot", {"path": str(path)})
