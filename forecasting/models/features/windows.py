"""The features of a batch of windows, each under a name. A window is one series as seen from one origin.

A model stores the names that it was trained on, and is fed those in that order. So features can be added and
reordered freely. A name must keep its meaning: to compute something else, add it under a new name.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, get_args

import torch
from torch import Tensor

from forecasting.errors import ForecastingError
from forecasting.records import Record

Group = Literal["recent", "traits", "guides", "known"]
GROUPS: tuple[Group, ...] = get_args(Group)
FEATURE_LIMIT = 30.0
"""Features are of about unit size, and are clipped at this one."""

PROFILE = "profile"
"""The guide that every model starts from: the seasonal profile, as a distance from the level."""
REGRESSION = "regression"
"""The guide that takes its place where the series has a regression on its covariates."""
STEP_FEATURES = ("step_share", "step_inverse_root")
"""The known features that say how far ahead a step lies."""


class FeatureNames(Record):
    """The features of each group of `Windows`, in the order of its last axis."""

    recent: tuple[str, ...]
    traits: tuple[str, ...]
    guides: tuple[str, ...]
    known: tuple[str, ...]


@dataclass(frozen=True)
class Windows:
    """Values of the target are scaled: less the window's `level`, over its `scale`. A missing feature is 0."""

    names: FeatureNames
    level: Tensor
    """(windows,), float64, as is `scale`. The other real numbers are float32."""
    scale: Tensor
    noise: Tensor
    """(windows,): the usual change from one period to the next, scaled and without the season."""
    context: Tensor
    """(windows, span), NaN where missing."""
    categories: Tensor
    """(windows, n): the codes of static labels, for the columns of `Encoding.categories`."""
    origins: Tensor
    """(windows,): the periods before each origin."""
    steps: Tensor
    """(windows, steps), from 0."""
    recent: Tensor
    """(windows, n): estimates of the present level, each of which could serve as a flat forecast."""
    traits: Tensor
    """(windows, n): what kind of series this is, with its static and past covariates."""
    guides: Tensor
    """(windows, steps, n): simple forecasts and effects for each step, in the target's scaled units."""
    known: Tensor
    """(windows, steps, n): what else is known of each step: its distance, calendar and future covariates."""

    def feature(self, group: Group, name: str) -> Tensor:
        """One feature, without the last axis."""
        return getattr(self, group)[..., getattr(self.names, group).index(name)]

    def first_guess(self) -> Tensor:
        """(windows, steps): the forecast that models start from, and learn to correct."""
        return self.feature("guides", REGRESSION if REGRESSION in self.names.guides else PROFILE)

    def features(self, group: Group, names: Sequence[str]) -> Tensor:
        """The named features of a group, in that order. Raises if this version computes none of such a name."""
        values, present = getattr(self, group), getattr(self.names, group)
        if tuple(names) == present:
            return values
        positions = {name: position for position, name in enumerate(present)}
        if missing := [name for name in names if name not in positions]:
            raise ForecastingError(
                f"The model was trained on features that this version does not compute: {', '.join(missing)}. "
                "Retrain it, or install the version of forecasting that made it."
            )
        chosen = torch.tensor([positions[name] for name in names], dtype=torch.long, device=values.device)
        return values.gather(-1, chosen.expand(*values.shape[:-1], -1))

    def only(self, names: FeatureNames) -> Self:
        """With exactly these features."""
        chosen = {group: self.features(group, getattr(names, group)) for group in GROUPS}
        return replace(self, names=names, **chosen)

    def with_guide(self, name: str, values: Tensor) -> Self:
        """With one more guide (windows, steps), ahead of the others."""
        names = self.names.model_copy(update={"guides": (name, *self.names.guides)})
        return replace(self, names=names, guides=torch.cat([values[..., None], self.guides], 2))

    def take(self, positions: Tensor) -> Self:
        """The windows at `positions`."""
        return type(self)(self.names, **{key: part.index_select(0, positions) for key, part in self._tensors().items()})

    @classmethod
    def concat(cls, batches: Sequence[Self]) -> Self:
        joined = {key: torch.cat([getattr(batch, key) for batch in batches]) for key in batches[0]._tensors()}
        return cls(batches[0].names, **joined)

    def _tensors(self) -> dict[str, Tensor]:
        return {key: part for key, part in vars(self).items() if key != "names"}


@dataclass
class FeatureGroup:
    """Collects one group's features with their names."""

    axis: int
    """That of the features: 1 for those of a window, and 2 for those of a step."""
    names: list[str] = field(default_factory=list)
    blocks: list[Tensor] = field(default_factory=list)

    def add(self, name: str, values: Tensor) -> None:
        """One feature. Its axis may be left out."""
        self.add_block([name], values if values.dim() > self.axis else values[..., None])

    def add_block(self, names: Sequence[str], values: Tensor) -> None:
        """Several features, along the last axis."""
        if values.shape[self.axis :] != (len(names),) or not set(names).isdisjoint(self.names):
            raise ValueError(f"Features of the shape {tuple(values.shape)} need one new name each, not {names}.")
        self.names += names
        self.blocks.append(values.float())

    def joined(self) -> Tensor:
        return torch.cat(self.blocks, self.axis).nan_to_num_().clamp_(-FEATURE_LIMIT, FEATURE_LIMIT)


class FeatureGroups:
    """The groups of `Windows`, while they are being built."""

    def __init__(self) -> None:
        self.recent, self.traits = FeatureGroup(axis=1), FeatureGroup(axis=1)
        self.guides, self.known = FeatureGroup(axis=2), FeatureGroup(axis=2)

    def names(self) -> FeatureNames:
        return FeatureNames(**{group: tuple(getattr(self, group).names) for group in GROUPS})
