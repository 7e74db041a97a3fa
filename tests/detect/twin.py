"""The `adaptive` method in plain numpy, to read and to test the kernel against. It shares only the constants.

It takes complete records without times, from sensors that keep changing. It solves afresh where the kernel
updates an inverse. It stops short of an incident's end, which tests/detect/test_lasting.py covers.
"""

import copy
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from monitor.model import tuning as t

SPAN, KNEE, LIMIT = np.array(t.CHARTS).T[..., None]
LEAST = t.LEAST_INPUT / SPAN + t.LEAST_OUTPUT
SUDDEN = slice(t.LEVEL, t.STEP + 1)


@dataclass
class Regime:
    n: float
    mean: np.ndarray
    scatter: np.ndarray
    step_variance: np.ndarray
    spread: np.ndarray = None

    def refit(self, typical_step):
        own, step = np.diag(self.scatter) / self.n, typical_step**2
        floor = t.VARIANCE_FLOOR * self.spread + np.maximum(step / 12 - own, 0)
        self.floors = np.diag(self.n * floor + t.SHRINKAGE * len(own) * np.maximum(own, step))
        self.cost = np.linalg.slogdet((self.scatter + self.floors) / self.n)[1] - 2 * np.log(self.n)
        self.step_sd = np.sqrt(self.step_variance + step)
        return self

    def measure(self, x):
        """Return d², and each sensor's error given the others, in standard deviations."""
        precision = np.linalg.inv((self.scatter + self.floors) / self.n)
        pull = precision @ (x - self.mean)
        return (x - self.mean) @ pull, pull / np.sqrt(np.diag(precision))

    def merged(self, other):
        n, apart = self.n + other.n, other.mean - self.mean
        scatter = self.scatter + other.scatter + np.outer(apart, apart) * self.n * other.n / n
        steps = (self.n * self.step_variance + other.n * other.step_variance) / n
        return Regime(
            n, self.mean + apart * other.n / n, scatter, steps, np.maximum(self.spread, other.spread)
        )

    def halves(self):
        axis = (1 + np.arange(len(self.mean)) % 3) / np.sqrt(self.spread)
        for _ in range(20):
            offset = self.scatter @ axis / np.sqrt(axis @ self.scatter @ axis)
            axis = offset / self.spread
        scatter = (self.scatter - 0.64 * np.outer(offset, offset)) / 4
        means = self.mean + np.outer([-0.8, 0.8], offset / np.sqrt(self.n))
        return [Regime(self.n / 4, mean, scatter.copy(), self.step_variance.copy()) for mean in means]


class Model:
    def __init__(self, x):
        self.regimes, self.records, self.next_refit, self.next_review = [], 1, 0, t.FIRST_REVIEW
        self.value, self.mean_square, self.scale = np.zeros((3, len(t.CHARTS), len(x)))
        self.raised, self.excursion = np.ones_like(self.value), {}
        self.history = self.mean_step = self.outlier_run = self.refitted = 0
        self.start_regime(x)

    def start_regime(self, x):
        self.current = Regime(1.0, x.copy(), np.zeros((len(x), len(x))), np.zeros(len(x)))
        self.regimes.append(self.current)
        self.previous, self.previous_mean = x, x
        self.wild_run, self.youngest, self.next_refit = 0, self.records, 0

    def refit_regimes(self, typical_step):
        n, means = np.array([it.n for it in self.regimes]), np.array([it.mean for it in self.regimes])
        within = sum(np.diag(it.scatter) for it in self.regimes)
        spread = (within + n @ (means - n @ means / n.sum()) ** 2) / n.sum()
        for it in self.regimes:
            it.spread = np.maximum(spread, typical_step**2)
            it.refit(typical_step)

    def review(self, typical_step):
        """Merge while that gains likelihood or room is needed, and then split the broadest regime."""
        self.refit_regimes(typical_step)
        regimes = self.regimes
        while len(regimes) > 1:
            pairs = combinations(range(len(regimes)), 2)
            trials = [(a, b, regimes[a].merged(regimes[b]).refit(typical_step)) for a, b in pairs]
            losses = [it.n * it.cost - sum(regimes[k].n * regimes[k].cost for k in ab) for *ab, it in trials]
            if min(losses) >= 0 and len(regimes) < t.MOST_REGIMES:
                break
            a, b, regimes[a] = trials[np.argmin(losses)]
            regimes[b] = regimes[-1]
            del regimes[-1]
            self.current = regimes[0]
        breadth = [(np.diag(it.scatter) / it.spread).sum() * (it.n > 40 * len(it.mean)) for it in regimes]
        if max(breadth):
            k, was_current = np.argmax(breadth), self.current is regimes[np.argmax(breadth)]
            regimes[k], other = regimes[k].halves()
            regimes.append(other)
            self.current = regimes[k] if was_current else self.current

    def refit(self, typical_step, reviews):
        records, size = self.records - self.refitted, len(typical_step)
        fading = 0.5 ** (records / 1440 / t.HALF_LIFE_DAYS)
        fading = fading if sum(it.n for it in self.regimes) > 20 * size else 1
        for it in self.regimes:
            it.n, it.scatter = it.n * fading, it.scatter * fading
        if reviews:
            self.review(typical_step)
            self.next_review = self.records + self.records / 7
        self.refit_regimes(typical_step)

        self.history *= fading
        raised_by = np.log1p(t.RAISE * t.SHARED_RAISE) + np.log1p(t.RAISE) / size
        self.raised[SUDDEN] = np.maximum(self.raised[SUDDEN] * np.exp(-raised_by * 0.001 * records), 1)
        self.raised[t.NOISE :] **= fading
        doubt = np.hypot(1, t.DOUBT * SPAN / max(self.history, 1))
        limit = LIMIT * np.sqrt(np.hypot(self.mean_square, LEAST)) * doubt * self.raised
        self.scale = (self.history >= t.DOUBT) / limit
        if self.history < t.DOUBT:
            self.scale[t.LEVEL] = 1 / (3 * LIMIT[t.LEVEL] * self.raised[t.LEVEL])
        wait = min((self.records - self.youngest) // 4, self.records // 16, 512)
        self.refitted, self.next_refit = self.records, self.records + 1 + wait

    def judge(self, x, is_reference=False):
        """Return each chart's height over its limit, for each sensor."""
        if is_reference or self.current.measure(x)[0] >= t.STAY * len(x):
            surprise = [(t.TAILS + len(x)) * np.log1p(it.measure(x)[0] / t.TAILS) for it in self.regimes]
            self.current = self.regimes[np.argmin(np.add(surprise, [it.cost for it in self.regimes]))]
        regime, step = self.current, x - self.previous
        rest = step - (regime.mean - self.previous_mean)
        is_switch = (abs(step) > LIMIT[t.STEP] * regime.step_sd) & (abs(rest) < abs(step))
        self.step = np.where(is_switch, rest, step) * (self.history > 0)
        self.value[SUDDEN] = residual, jump = regime.measure(x)[1], self.step / regime.step_sd
        sudden = (abs(self.value) * self.scale)[SUDDEN].max(axis=1)
        is_spike = sudden.max() > t.SPIKE and not self.outlier_run
        self.outlier_run = self.outlier_run + 1 if sudden.max() > 1 else 0
        if self.outlier_run != 1 or sudden.min() <= 1:
            self.previous, self.previous_mean = x, regime.mean.copy()

        self.noise = (np.minimum(abs(jump), 10) - self.mean_step) * (self.history > 0)
        inputs = np.clip([self.noise, jump, *[residual] * 4], -100, 100)
        inputs *= (1 + abs(inputs) / KNEE[t.NOISE :]) ** -0.75
        self.value[t.NOISE :] += (not is_spike) * (inputs - self.value[t.NOISE :]) / SPAN[t.NOISE :]
        self.heights = abs(self.value) * self.scale
        self.heights[t.NOISE] *= self.value[t.NOISE] > 0
        return self.heights

    def calibrate(self):
        for c, heights in enumerate(self.heights):
            if c not in self.excursion and heights.max() > 1:
                self.excursion[c] = heights.argmax()
            elif c in self.excursion and heights.max() < (1 if c <= t.STEP else t.CLOSE):
                factor = np.full(len(heights), 1 + t.RAISE * t.SHARED_RAISE)
                factor[self.excursion.pop(c)] *= 1 + t.RAISE
                self.raised[c] *= factor
                self.scale[c] /= factor
        self.history += 1
        self.mean_step += self.noise / self.history
        clip = np.where(SPAN == 1, t.SUDDEN_CLIP, t.SMOOTHED_CLIP)
        squares = np.minimum(self.value**2, clip * (self.mean_square + LEAST + 3 / self.history))
        self.mean_square += (squares - self.mean_square) / self.history

    def learn(self, x, is_warming):
        regime, largest = self.current, abs(self.value[t.LEVEL]).max()
        self.wild_run = self.wild_run + 1 if largest > t.WILD else 0
        if self.wild_run:
            self.value[t.NOISE :] *= not is_warming
            return self.start_regime(x) if self.wild_run == 3 else None
        has_step = self.history > 0
        if self.records > 2 * len(x) + 20:
            self.calibrate()
        error = (x - regime.mean) * min(t.CLIP / largest, 1)
        regime.n += 1
        regime.mean += error / regime.n
        regime.scatter += np.outer(error, error) * (1 - 1 / regime.n)
        square = np.minimum(abs(self.step), t.STEP_CLIP * regime.step_sd) ** 2
        regime.step_variance += has_step * (square - regime.step_variance) / (regime.n + 1)
        return None


def typical_steps(values):
    """Yield about the median step so far, from the second record on."""
    for count, step in enumerate(abs(np.diff(values, axis=0))):
        if count <= 3:
            typical = abs(np.diff(values[: count + 2], axis=0)).min(axis=0)
        else:
            typical = typical * (1 + 1 / min(count, 100)) ** np.where(step > typical, 1, -1)
        yield typical


def score(heights):
    smoothed = heights[t.NOISE :].max()
    return max(heights[SUDDEN].max() ** 2, min(smoothed**2, smoothed**0.5))


def scores(values, warmup=400):
    """Return each record's score, and the row at which a smoothed chart first opened an incident."""
    found, model, opened = np.full(len(values), np.nan), Model(values[4]), None
    for row, (x, typical) in list(enumerate(zip(values[1:], typical_steps(values), strict=True), 1))[4:]:
        if opened:
            # From here on, a copy that learns nothing does the scoring.
            found[row] = score(model.judge(x, is_reference=True).max(axis=1))
            continue
        reviews = model.records >= model.next_review and not model.wild_run
        model.records += 1
        if model.records >= model.next_refit:
            model.refit(typical, reviews)
        heights = model.judge(x).max(axis=1)
        if row >= warmup:
            found[row] = score(heights)
            if heights[t.TREND :].max() > 1 or heights[t.NOISE] > t.NOISE_WARNING:
                model, opened = copy.deepcopy(model), row
                continue
        model.learn(x, row < warmup)
        if row == warmup - 1:
            least = 0.1 * min(sum(it.n for it in model.regimes), 400)
            if len(kept := [it for it in model.regimes if it.n >= least]) < len(model.regimes):
                model.regimes, model.current = kept, kept[0]
            model.next_refit = 0
    return found, opened
