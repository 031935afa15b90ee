"""Tests a kazoo lock under faults. Put zksim on the PATH, and run pytest."""

import json
import re
import subprocess
import urllib.request

import pytest
from kazoo.client import KazooClient


class Zksim:
    def __init__(self, url):
        self.url, self.clients = url, []

    def call(self, method, path, **body):
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"}, method=method)
        with urllib.request.urlopen(request) as response:
            return json.load(response)

    def client(self, name, timeout):
        hosts = self.call("PUT", f"/clients/{name}")["connect"]
        client = KazooClient(hosts, timeout=timeout, command_retry={"max_tries": 8})
        self.clients.append(client)
        client.start()
        return client


@pytest.fixture
def zksim():
    flags = "-servers 3 -tick 100ms -max-session-timeout 1m -listen 127.0.0.1:0 -control 127.0.0.1:0"
    with subprocess.Popen(["zksim", *flags.split()], stdout=subprocess.PIPE, text=True) as process:
        try:
            sim = Zksim(re.search(r"http://\S+", process.stdout.readline())[0])
            yield sim
            sim.call("POST", "/faults", kind="heal")
            for client in sim.clients:
                client.stop()
        finally:
            process.terminate()


def test_a_holder_that_is_cut_off_loses_the_lock(zksim):
    a, b = zksim.client("a", timeout=3), zksim.client("b", timeout=30)
    assert a.Lock("/lock", "a").acquire()
    assert not b.Lock("/lock", "b").acquire(blocking=False)

    zksim.call("POST", "/faults", kind="partition", client="a")
    assert b.Lock("/lock", "b").acquire(timeout=30)
    assert [s["client"] for s in zksim.call("GET", "/state")["sessions"]] == ["b"]


def test_a_holder_keeps_the_lock_through_an_election(zksim):
    a = zksim.client("a", timeout=30)
    lock = a.Lock("/lock", "a")
    assert lock.acquire()

    zksim.call("POST", "/faults", kind="crash-server", server="leader")
    assert a.retry(lock.contenders) == ["a"]
