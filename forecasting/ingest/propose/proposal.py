"""A draft of a pipeline file, with what its user should know about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

_MOST_NAMES = 40


@dataclass
class Proposal:
    keys: dict[str, Any] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    """What was guessed or left out, each in a sentence or two."""

    def remark(self, names: Sequence[str], text: str) -> None:
        """Say `text` with the `names` in place of its braces, if there are any. Quoting escapes their line ends."""
        if names:
            more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
            self.remarks.append(text.replace("{}", ", ".join(map(repr, names[:_MOST_NAMES])) + more))
