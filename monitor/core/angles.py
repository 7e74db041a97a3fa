"""A model sees an angle as its sine and cosine. People are told the angle, in degrees."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monitor.core.types import Blame, Floats


class Explanation(NamedTuple):
    """Each array has the named sensors along its last axis."""

    names: Sequence[str]
    value: Floats
    expected: Floats
    share: Floats

    def in_degrees(self) -> "Explanation":
        """Put each angle in the place of its sine, with the shares of both. Its cosine gets no share."""
        folded = self
        for sine, name in enumerate(self.names):
            angle = name.removesuffix("_sin")
            if angle == name or f"{angle}_cos" not in self.names or angle in self.names:
                continue
            cosine = self.names.index(f"{angle}_cos")
            if (abs(np.hypot(self.value[..., sine], self.value[..., cosine]) - 1) > 1e-3).any():
                continue  # two sensors that are only named so
            names, (value, expected, share) = list(folded.names), map(np.array, folded[1:])
            for array in (value, expected):
                array[..., sine] = np.degrees(np.arctan2(array[..., sine], array[..., cosine])).round(6) % 360
            share[..., sine] += share[..., cosine]
            names[sine], share[..., cosine] = angle, 0
            folded = Explanation(names, value, expected, share)
        return folded


def as_modelled(blames: Sequence[Blame], sensors: Collection[str]) -> Iterator[Blame]:
    """Turn each blamed angle back into its sine and cosine."""
    for blame in blames:
        if blame.name in sensors or f"{blame.name}_sin" not in sensors:
            yield blame
            continue
        for part in (math.sin, math.cos):
            value, expected = (
                None if it is None else part(math.radians(it)) for it in (blame.value, blame.expected)
            )
            yield Blame(f"{blame.name}_{part.__name__}", value, expected, blame.share)
