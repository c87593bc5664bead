"""Several workers on one store, who take turns at each request in a seeded order, and may die at any."""

import random
import threading
import time
from collections import Counter
from pathlib import Path

from forecasting.checksums import checksum
from forecasting.services.store import MissingSource, StoredObject


class Died(BaseException):
    """Ends a worker as a kill would: no handler of ours sees it."""


class MemoryStore:
    """Calls `before` ahead of each request. A copy is two, as on S3."""

    def __init__(self):
        self.files, self.requests, self.before = {}, Counter(), lambda: None

    def _request(self, kind):
        self.before()
        self.requests[kind] += 1

    def age(self, days):
        self.files = {key: (content, written - days * 86_400) for key, (content, written) in self.files.items()}

    def size(self, prefix):
        return sum(entry.size for entry in self.entries(prefix))

    def address(self, key):
        return key

    def read(self, key):
        self._request("read")
        return self.files.get(key, [None])[0]

    def read_range(self, key, start, size):
        return (self.read(key) or b"")[start : start + size]

    def download(self, key, path):
        if (content := self.read(key)) is not None:
            path.write_bytes(content)
        return content is not None

    def tag(self, key):
        return None if (content := self.read(key)) is None else checksum(content)

    def _put(self, key, content):
        self.files[key] = content.read_bytes() if isinstance(content, Path) else content, time.time()

    def write(self, key, content):
        self._request("write")
        self._put(key, content)

    def swap(self, key, content, tag):
        if holds := self.tag(key) == tag:
            self._put(key, content)
        return holds

    def copy(self, source, key, tag):
        if (content := self.read(source)) is None:
            raise MissingSource(self, source)
        return self.swap(key, content, tag)

    def entries(self, prefix):
        self._request("list")
        below = ((key, file) for key, file in list(self.files.items()) if key.startswith(f"{prefix}/"))
        return sorted(StoredObject(key, len(content), written) for key, (content, written) in below)

    def delete(self, key):
        self._request("delete")
        self.files.pop(key, None)

    def discard_unfinished(self, prefix, before):
        pass


def on(store, run):
    run.__dict__["store"] = store
    return run


def race(store, workers, seed, deaths=0.0):
    """Each worker's result, or None if it died, which it does at a request with the chance `deaths`.

    Workers must start no threads of their own. One may get many turns in a row, since some faults need a long pause.
    """
    chance, turns = random.Random(seed), [threading.Semaphore(0) for _ in workers]
    alive, results, errors = list(range(len(workers))), [None] * len(workers), []
    switching = chance.choice([0.03, 0.1, 0.5])

    def before():
        me = int(threading.current_thread().name)
        if chance.random() < switching:
            turns[chance.choice(alive)].release()
            turns[me].acquire()
        if chance.random() < deaths:
            raise Died

    def work(number):
        turns[number].acquire()
        try:
            results[number] = workers[number]()
        except Died:
            pass
        except Exception as error:
            errors.append(error)
        alive.remove(number)
        if alive:
            turns[chance.choice(alive)].release()

    threads = [threading.Thread(target=work, args=[number], name=str(number)) for number in alive]
    store.before = before
    for thread in threads:
        thread.start()
    turns[chance.choice(alive)].release()
    for thread in threads:
        thread.join()
    store.before = lambda: None
    if errors:
        raise errors[0]
    return results
