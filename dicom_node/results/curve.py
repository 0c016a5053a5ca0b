"""What every drawing of a diameter curve shares."""

import math


def ticks(end: float, most: int) -> list[float]:
    """At most so many round values from zero, short of `end`."""
    power = 10.0 ** math.floor(math.log10(end / most))
    step = next(k * power for k in (1, 2, 5, 10) if k * power * most >= end)
    return [step * index for index in range(math.ceil(end / step))]
