"""What files show of how a column is written, and what their reading has assumed about it.

One file may not settle a column: `1.234` and `03/04/2026` each have two readings. So a reader notes *evidence*, and
answers such questions with a *choice*, which is a guess until the evidence of all files has settled it. The evidence
never depends on the guesses. So it can be kept with each file, and only a file that relied on a wrong guess is read
again.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

ASSUMED = "assumed "
"""Starts the kind of a fact that records a choice on which values depend."""


class ColumnEvidence:
    """Facts of several kinds, each a text with a count. The evidence of several files is the sum of theirs."""

    def __init__(self) -> None:
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._files: dict[tuple[str, str], str] = {}

    def __iter__(self) -> Iterator[tuple[str, str, int]]:
        """Each fact's kind, text and count."""
        return ((kind, text, count) for kind, counts in self._counts.items() for text, count in counts.items())

    def note(self, kind: str, text: str = "", count: int = 1, file: str | None = None) -> None:
        if count:
            self._counts[kind][text] += int(count)
            if file:
                self._files[kind, text] = file

    def note_list(self, kind: str, values: Iterable[Any], file: str | None = None) -> None:
        """Several texts or numbers as one fact, which is cheap to keep until someone asks for them."""
        if listed := sorted(values):
            self.note(kind, json.dumps(listed), file=file)

    def counts(self, kind: str) -> Counter[str]:
        return self._counts.get(kind, Counter())

    def total(self, kind: str) -> int:
        return self.counts(kind).total()

    def last(self, kind: str) -> str:
        """The text that came last, or "" if there is none."""
        return next(reversed(self.counts(kind)), "")

    def union(self, kind: str, enough: float = float("inf")) -> set[Any]:
        """The values of all lists of this kind, or `enough` of them at least."""
        values: set[Any] = set()
        for text in self.counts(kind):
            values.update(json.loads(text))
            if len(values) >= enough:
                break
        return values

    def file(self, kind: str, text: str) -> str:
        """The last file that showed a fact."""
        return self._files.get((kind, text), "the data")


class ColumnReader:
    """Reads a column batch by batch by its `choices`, and gathers the `evidence` that settles them."""

    def __init__(self) -> None:
        self.evidence = ColumnEvidence()
        self.choices: dict[str, str] = {}

    def settle(self) -> bool:
        """Fix the choices from the evidence, and say whether they are those that were assumed."""
        self.choices = self._decide()
        return not any(self.is_mistaken(kind, text) for kind, text, _ in self.evidence)

    def is_mistaken(self, kind: str, text: str) -> bool:
        """Whether a fact records an assumption that the choices contradict."""
        return kind.startswith(ASSUMED) and self.choices.get(kind.removeprefix(ASSUMED)) != text

    def _decide(self) -> dict[str, str]:
        """The answer to every question. Raises `DataRefused` where the evidence gives none."""
        raise NotImplementedError

    def _assume(self, question: str, guess: Callable[[], str], keep: bool = True) -> str:
        """The choice that values are about to depend on. Unless told not to `keep` it, a guess serves later batches."""
        answer = self.choices[question] if question in self.choices else guess()
        if keep:
            self.choices[question] = answer
        self.evidence.note(ASSUMED + question, answer)
        return answer
