import random
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

import pytest

from forecasting.services.store import to_json
from forecasting.state.champions import (
    Champions,
    Event,
    commit,
    forget_versions,
    read_champions,
    read_history,
)
from forecasting.state.keys import Keys
from tests.feeds import START
from tests.races import race

KEY = Keys("sales").champions
REGISTRY = SimpleNamespace(name="sales", set_champion=lambda *_: None)


def event(number, outcome="refreshed", version=None):
    facts = {"model": "theta", "training": f"t{number}", "reason": "It won.", "mlflow_page": ""}
    return Event(outcome=outcome, at=START + timedelta(days=number), version=version or number, **facts)


def record(store, happened):
    return commit(store, REGISTRY, lambda _: happened)


def assert_same(store, whole):
    short, history = read_champions(store, "sales"), read_history(store, "sales")
    assert (history.events, history.lineage) == (whole.events, whole.lineage)
    for fact in ("champion", "pinned", "appointment", "appointments", "newest_training"):
        assert getattr(short, fact) == getattr(history, fact) == getattr(whole, fact), fact


@pytest.mark.parametrize("seed", range(8))
def test_the_short_record_and_its_pages_say_what_one_long_record_would(memory, seed):
    chance, whole = random.Random(seed), Champions()
    for number in range(1, 200):
        if number % 25 == 1:
            weights = [chance.random() ** 4 for _ in range(3)]
        if chance.random() < 0.01:
            forget_versions(memory, "sales")
            whole = Champions(events=whole.events)
        (outcome,) = chance.choices(["refreshed", "kept", "rolled_back"], weights)
        version = chance.randint(1, number) if outcome == "rolled_back" else number
        whole = whole.after(record(memory, event(number, outcome, version)))
        assert_same(memory, whole)
        assert len(memory.read(KEY)) < 10_000


def test_a_long_record_of_the_release_is_shortened_by_the_next_decision_and_loses_nothing(memory):
    whole = Champions()
    for number in range(1, 501):
        whole = whole.after(event(number))
    memory.write(KEY, to_json(whole))
    assert b"earlier" not in memory.read(KEY)
    whole = whole.after(record(memory, event(501)))
    assert len(memory.read(KEY)) < 3_000
    record(memory, event(7))  # A task that is cleared long afterwards decides nothing again.
    assert_same(memory, whole)


@pytest.mark.parametrize("seed", range(10))
def test_racing_and_dying_decisions_are_each_recorded_once(memory, seed):
    memory.write(KEY, to_json(Champions(events=[event(number, "kept") for number in range(1, 40 + seed)])))
    workers = [partial(record, memory, event(number)) for number in (101, 102, 103)]
    done = race(memory, workers, seed, deaths=0.05)
    versions = [found.version for found in read_history(memory, "sales").events]
    assert len(set(versions)) == len(versions)
    assert set(versions) >= {*range(1, 40 + seed), *(found.version for found in done if found)}
