"""A client of the viewer's server."""

import base64
import contextlib
import http.client
import json
import struct
import subprocess
import time
from urllib.parse import urlencode, urlsplit

from browser import viewing


class Server:
    def __init__(self, address):
        self.url = urlsplit(address)

    def request(self, path, method="GET", whole_path=None, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection(self.url.netloc, timeout=60)) as link:
            link.request(method, whole_path or self.url.path + path, body, headers)
            reply = link.getresponse()
            reply.text = reply.read().decode()
            return reply

    def reply(self, route, **parameters):
        return json.loads(self.request(f"api/{route}?{urlencode(parameters)}").text)

    def ask(self, route, **parameters):
        reply = self.reply(route, **parameters)
        assert reply["ok"], reply
        return reply["answer"]

    def paint(self, **parameters):
        """Each lane's kind, domain and number, with its pixels."""
        lanes = self.ask("outline")["lanes"]
        picture = self.ask("picture", lanes=",".join(map(str, range(len(lanes)))), **parameters)
        picture["pixels"] = {
            (lane["kind"], lane.get("domain"), lane["number"]):
            list(struct.iter_unpack("<3H6BI", base64.b64decode(own["pixels"])))
            for lane, own in zip(lanes, picture["lanes"])}
        return picture


@contextlib.contextmanager
def serving(*words, **settings):
    with viewing(*words, stderr=subprocess.PIPE, **settings) as address:
        server = Server(address)
        while server.ask("status")["phase"] == "opening":
            time.sleep(0.02)
        yield server
