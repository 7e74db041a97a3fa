"""Every constant of the `adaptive` method that was chosen by experiment. docs/detector.md has the evidence.

σ is a sensor's standard deviation given the other sensors, within a regime.
"""

import math
from typing import NamedTuple

# Regimes

MOST_REGIMES = 7
VARIANCE_FLOOR = 0.002
"""No relation is taken for tighter than this share of a sensor's variance across regimes."""
SHRINKAGE = 2.3
"""A regime of n records and p sensors has its variances widened by this times p/n."""
TAILS = 6.0
"""Regimes compete as Student's t with so many degrees of freedom, so that a tight one can hold an outlier."""
STAY = 1.1
"""A record stays in the regime of the one before while its d² is below this for each sensor."""
FIRST_REVIEW = 2300
"""Records until regimes are first merged and split."""
HALF_LIFE_DAYS = 120.0
CLIP = 28.0
"""In σ. A record is pulled in to this before it is learned."""
WILD = 90.0
"""In σ. A record beyond it is not learned. Three in a row start a regime."""

# Control charts


class Chart(NamedTuple):
    span: float
    """Of the EWMA, in records."""
    knee: float
    """In σ. Beyond it, an input grows only with its fourth root."""
    limit: float
    """In multiples of the chart's own root mean square."""


CHART_NAMES = ("level", "step", "noise", "trend", "short", "medium", "long", "longest")
LEVEL, STEP, NOISE, TREND, SHORT, MEDIUM, LONG, LONGEST = range(8)
CHARTS = (
    Chart(1.0, math.inf, 5.5),
    Chart(1.0, math.inf, 4.1),
    Chart(17.0, math.inf, 4.7),
    Chart(8.0, 7.0, 4.15),
    Chart(2.7, 2.2, 4.2),
    Chart(21.0, 0.65, 4.8),
    Chart(140.0, 0.65, 5.4),
    Chart(800.0, 0.65, 5.2),
)
LEAST_INPUT, LEAST_OUTPUT = 0.16, 0.0014
"""Floors under the variances of a chart's input and output: a tiny shift on a quiet sensor is no fault."""
SUDDEN_CLIP, SMOOTHED_CLIP, STEP_CLIP = 3.5, 9.0, 3.0
"""One record adds at most this multiple to a chart's mean square, and to a regime's typical step."""
DOUBT = 14.0
"""A limit is √2 times as wide while the history holds only so many of the chart's spans."""
RAISE = 0.4
"""Each excursion that was no page raises the limit of its chart and sensor by this share."""
SHARED_RAISE = 0.2
"""The part of that which the other sensors get."""
SPIKE = 1.3
"""A lone record that is so many times over a sudden limit stays out of the averages."""

# Incidents

GROSS = 38.0
"""In σ. A sudden change this large opens a warning..."""
FAR = 6.0
"""...if a sensor is also this many of its overall standard deviations out."""
OUTLIER_RUN = 60
"""So many outliers in a row page."""
NOISE_WARNING = 1.5
"""Noise opens a warning at this multiple of its limit."""
MEDIUM_PAGE = 1.15
"""The medium chart pages at this multiple of its limit. The longer ones page at their limits."""
LASTING_RECORDS = 500
"""Any incident pages once a smoothed chart has been over its limit for so many records."""
CLOSE = 0.8
QUIET_RECORDS = 13
"""An incident ends after so many records with every chart below CLOSE times its limit."""
REPAIR_EVIDENCE = 5.0
"""The log-likelihood ratio at which the CUSUM for a repair clears a sensor's lasting charts."""
YOUNG = 2.0
"""A fault becomes normal after this multiple of the model's age, if that is sooner than `relearn_after`."""
