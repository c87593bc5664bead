"""From what each cause would add alone to effects that add up, and the names of their columns."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

import numpy as np

Cause = TypeVar("Cause", bound=Hashable)


def with_interplay(alone: Mapping[Cause, np.ndarray], joint: np.ndarray) -> dict[Cause, np.ndarray]:
    """Effects that add up to the `joint` one, wherever any cause has an effect `alone`.

    A promotion on a holiday may add more than the two would apart. That is shared in proportion to their sizes.
    """
    sizes = sum((np.abs(effect) for effect in alone.values()), np.zeros_like(joint))
    interplay = (joint - sum(alone.values())) / np.where(sizes > 0, sizes, np.inf)
    return {cause: effect + interplay * np.abs(effect) for cause, effect in alone.items()}


def unused_name(name: str, kind: str, taken: Iterable[str]) -> str:
    """`name`, followed by its `kind` if it is taken. SQL engines take `Promo` and `promo` for one column."""
    taken = {each.casefold() for each in taken}
    while name.casefold() in taken:
        name = f"{name}_{kind}"
    return name
