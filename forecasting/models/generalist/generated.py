"""Random series of many kinds, on which the generalist is pretrained. No real data goes into them.

A series is a sum of parts, each present by chance and of a random size: noise, a random walk, a trend, slow swings,
seasons, level shifts and spikes. It is then observed as it is, multiplied out, cut off at zero, or counted.
The numbers below are beliefs about what series are like. Parts are (series, periods), and their settings (series, 1).
"""

from math import log, pi

import torch
from torch import Tensor

_LONG_SEASON = 24
"""Data with a season this long is measured often, and so wanders less from one period to the next."""
_PHASES = 512
"""A seasonal shape is tabulated at this many points of its cycle."""


class SeriesGenerator:
    """Draws from torch's global generator, which the caller seeds."""

    def __init__(self, series: int, length: int, seasons: tuple[float, ...]) -> None:
        self.shape, self.seasons = (series, length), seasons
        self.periods = torch.arange(length).float()
        self.frequent = bool(seasons) and max(seasons) >= _LONG_SEASON
        self.indicator = self.chance(0.08 if self.frequent else 0.2)
        """Like an economic indicator: hardly any noise, season or spikes."""
        self.epidemic = self.chance(0.12 * (len(seasons) == 1 and self.frequent) + 0.02) & ~self.indicator
        """Smooth waves that multiply the series many times over, at a time that varies from cycle to cycle."""
        self.stationary = (self.chance(0.4 if self.frequent else 0.1) | self.epidemic) & ~self.indicator
        """It always returns to one level."""

    def chance(self, probability: float | Tensor) -> Tensor:
        return torch.rand(self.shape[0], 1) < probability

    def uniform(self, low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(self.shape[0], 1)

    def size(self, low: float, high: float, probability: float = 1.0) -> Tensor:
        """Uniform on the log scale, or 0 if the part is absent."""
        return self.uniform(log(low), log(high)).exp() * self.chance(probability)

    def filtered(self, shocks: Tensor, response: Tensor) -> Tensor:
        """Each shock followed by its `response`."""
        length = self.shape[1]
        spectrum = torch.fft.rfft(shocks, 2 * length) * torch.fft.rfft(response, 2 * length)
        return torch.fft.irfft(spectrum)[:, :length]

    def fading(self, memory: Tensor) -> Tensor:
        return (-self.periods / memory).clamp(min=-30).exp()

    def autoregression(self, memory: Tensor, shocks: Tensor | None = None) -> Tensor:
        """Of order 1 and of about unit variance from the start."""
        shocks, response = torch.randn(self.shape) if shocks is None else shocks, self.fading(memory)
        start = torch.randn_like(memory) * response * (-1 / memory).exp()
        return start + self.filtered(shocks, response) * (1 - (-2 / memory).exp()).sqrt()

    def shocks(self) -> Tensor:
        """Of about unit size. Some series have heavy tails, and some are skewed."""
        normal, skew = torch.randn(self.shape), self.uniform(-0.2, 0.6) * self.chance(0.4) + 1e-2
        skewed = (skew * normal - skew**2 / 2).expm1() / skew
        return skewed * (self.size(0.15, 0.7, 0.6) * torch.randn(self.shape)).exp()

    def rare_events(self, low: float, high: float) -> Tensor:
        """Mostly 0, and of about unit size at a rate between `low` and `high`."""
        return (torch.rand(self.shape) < self.size(low, high)) * (0.6 * torch.randn(self.shape)).exp()

    def season(self, period: float) -> Tensor:
        """Of about unit size: smooth, rough or peaked. Its shape, strength and timing may change with the years."""
        harmonics = torch.arange(1, min(int(period) // 2, 60) + 1)
        angles = 2 * pi * harmonics[:, None] * torch.arange(_PHASES) / _PHASES
        roughness = self.uniform(0.0, 2.0) if period < _LONG_SEASON else self.uniform(0.4, 2.8)
        roughness = torch.where(self.epidemic, self.uniform(1.5, 3), roughness)
        timing = torch.where(self.epidemic, self.size(0.03, 0.1), self.size(0.01, 0.08, 0.25 * (period >= 12)))
        timing = timing * self.autoregression(period * self.size(0.4, 2))
        phases = ((self.periods / period + timing) * _PHASES).round().long() % _PHASES

        def wave() -> Tensor:
            cosines, sines = torch.randn(2, self.shape[0], len(harmonics)) * harmonics**-roughness
            shape = cosines @ angles.cos() + sines @ angles.sin()
            shape = shape / shape.std(1, keepdim=True)
            shape = torch.where(self.chance(0.35), (self.uniform(0.4, 1.5) * shape).exp(), shape)
            shape = torch.where(self.chance(0.1), (3 * shape).tanh(), shape) * torch.where(self.chance(0.2), -1, 1)
            return ((shape - shape.median(1, keepdim=True).values) / shape.std(1, keepdim=True)).gather(1, phases)

        strength = (self.size(0.05, 0.5, 0.6) * self.autoregression(period * self.size(0.5, 10))).exp()
        return strength * wave() + self.size(0.1, 0.7, 0.6) * self.autoregression(period * self.size(2, 20)) * wave()

    def latent(self) -> tuple[Tensor, Tensor]:
        """The sum of the parts, and about how far it moves in the medium term."""
        noise = self.size(0.3, 2, 0.75) * torch.where(self.indicator, 0.3 * self.chance(0.3), 1) + 0.02
        walk = self.size(0.02, 1, 0.5) if self.frequent else self.size(0.05, 2, 0.75)
        swing, swing_memory = (
            self.size(0.4, 6, 0.7 if self.frequent else 0.4),
            self.size(1, 100 if self.frequent else 20),
        )
        walk = torch.where(self.indicator, 1, walk * ~self.stationary)
        swing = torch.where(self.epidemic | (self.stationary & (noise < 0.1)), self.size(1.5, 6), swing)
        swing_memory = torch.where(self.epidemic, self.size(3, 12), swing_memory)
        pace = (walk + 0.05 * noise) * ~self.stationary
        volatility = (self.size(0.15, 0.8, 0.6) * self.autoregression(self.size(4, 150))).exp()
        change = noise + walk + swing / swing_memory.sqrt()

        total, extent = torch.zeros(self.shape), noise + swing + 4 * walk
        for period in self.seasons:
            wave = self.season(period)
            strength = change * self.size(0.25, 8, 0.75 if period in self.seasons[:1] else 0.6)
            strength = torch.where(self.epidemic, swing * self.size(0.8, 3), strength * ~self.indicator)
            total, extent = total + strength * wave, extent + strength
            volatility = (
                volatility * (self.uniform(0, 0.4) * self.chance(0.3) * (strength > 0) * wave.clamp(-2, 2)).exp()
            )

        drift = self.size(0.02, 0.5, 0.55) if self.frequent else self.size(0.08, 2.5, 0.75)
        drift = pace * drift * torch.where(self.chance(0.75), 1, -1)
        bends = self.size(0.2, 1.0, 0.5) * (drift.abs() + 0.3 * pace) * self.autoregression(self.size(4, 400))
        momentum = self.fading(self.size(0.3, 2.5, 0.4) + 0.01)
        steps = walk * self.filtered(volatility * self.shocks(), momentum / momentum.norm(dim=1, keepdim=True))
        shifts = change * self.size(1.5, 8, 0.3) * self.rare_events(0.002, 0.03) * torch.randn(self.shape)
        total += (drift + bends + steps + shifts).cumsum(1)

        # A swing fades at once, builds up first, or overshoots as a business cycle does.
        response = self.fading(swing_memory) * (
            1 - self.fading(swing_memory * (self.size(0.05, 1, 0.3) + self.epidemic) + 1e-3).roll(-1, 1)
        )
        response = response * torch.cos(self.periods / swing_memory * self.size(0.5, 4, 0.25))
        response = response / response.norm(dim=1, keepdim=True)
        total += swing * self.filtered(volatility * self.shocks(), response) + noise * volatility * self.shocks()

        spikes = change * self.size(2, 10, 0.35) * torch.where(self.chance(0.75), 1, -1) * self.rare_events(0.004, 0.15)
        total += self.filtered(spikes * ~self.indicator, self.fading(self.size(0.5, 8, 0.5) + 0.01))
        return total, extent + 15 * drift.abs()

    def observed(self) -> Tensor:
        """The series as they would be recorded, with NaN where they are missing."""
        latent, extent = self.latent()
        lowest, highest = latent.aminmax(dim=1, keepdim=True)
        # The second bound keeps long growth within the range of float32's sums.
        rate = torch.minimum(
            torch.where(self.epidemic, self.size(1, 3), self.size(0.08, 2)) / extent, 14 / (highest - lowest)
        )
        multiplied = (rate * (latent - latent[:, :1])).exp()
        added = (latent - lowest) / extent + self.size(0.2, 30)
        about_zero = (latent - latent[:, :1]) / extent + self.uniform(-1, 2)
        values = torch.where(self.chance(0.55) | self.epidemic, multiplied, added)
        values = torch.where(self.chance(0.15), torch.where(self.chance(0.35), about_zero.relu(), about_zero), values)

        demand = self.size(0.1, 60) * multiplied * (self.size(0.2, 1, 0.6) * torch.randn(self.shape)).exp()
        counted = self.chance(0.17)[:, 0]
        values[counted] = torch.poisson(demand[counted].clamp(max=1e6))

        # Some series are reported only while they are high, and some cannot pass a capacity.
        usual = values[:, : int(2 * max((12, *self.seasons)))].median(1, keepdim=True).values
        values[(values < usual * self.uniform(0.3, 1)) & self.chance(0.02 + 0.3 * self.epidemic)] = 0
        values = torch.where(self.chance(0.04) & self.stationary, values.minimum(usual * self.uniform(1, 2)), values)

        outage = self.autoregression(self.size(0.2, 10)) > self.uniform(1, 2.5)
        values[outage & self.chance(0.04)] = 0
        values[outage & self.chance(0.12)] = torch.nan
        return values
