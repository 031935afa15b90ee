"""kazoo's Lock, driven by lines of the form "verb kind path"."""

import sys

from kazoo.client import KazooClient
from kazoo.exceptions import LockTimeout, NoNodeError

client = KazooClient(sys.argv[1], timeout=30)
client.start(timeout=60)
print("ready")
locks = {}
for line in sys.stdin:
    verb, _, path = line.split()
    client.sync("/")  # Another server may have taken the test's last write.
    lock = locks.setdefault(path, client.Lock(path, "kazoo", extra_lock_patterns=["-lock-"]))
    if verb == "unlock":
        lock.release()
        print("free")
        continue
    try:
        print("held" if lock.acquire(timeout=0.3 if verb == "try" else None) else "busy")
    except LockTimeout:
        print("busy")
    except NoNodeError:
        print("no node")
client.stop()
