"""Whether each GPU is as fast as it should be: by its own limit, by its siblings, and by a saved baseline."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_high
from typing import Any, NamedTuple

from gpumonik.evidence.model import CheckResult, Evidence
from gpumonik.settings.validation import ValidationSettings
from gpumonik.workloads.figures import figure
from gpumonik.workloads.health import lowered_power_limit


class _Rate(NamedTuple):
    metric: str
    unit: str
    size: str | None
    """The metric that must agree for two rates to be comparable."""
    floor: float
    """The part of the device's limit that any sound GPU reaches."""


# A T4 or L4 at its power cap sustains under half of its arithmetic limit, and ECC costs GDDR a part of its bandwidth.
_RATES = {
    "vector-add": _Rate("gigabytesPerSecond", "GB/s", "elements", 0.4),
    "memory": _Rate("gigabytesPerSecond", "GB/s", None, 0.4),
    "nbody": _Rate("interactionsPerSecond", "interactions/s", "bodies", 0.25),
    "burn": _Rate("gflops", "GFLOP/s", "matrixSize", 0.2),
}

# At its power cap a sound GPU's clock follows its temperature and its silicon.
_POWER_CAPPED_ALLOWANCE = 0.7


@dataclass(frozen=True)
class _Reading:
    kind: tuple[str, ...]
    """Readings of one kind are of the same work on the same share of the same model."""
    gpu: str | None
    rate: float
    limit: float
    assured: float
    """The part of the limit that is left when every other share of the GPU is busy."""
    power_capped: bool


class _Peers:
    def __init__(self, readings: Iterable[_Reading | None]) -> None:
        rates: defaultdict[tuple[str, ...], list[float]] = defaultdict(list)
        self.own: dict[tuple[tuple[str, ...], str | None], float] = {}
        for reading in filter(None, readings):
            rates[reading.kind].append(reading.rate)
            self.own[reading.kind, reading.gpu] = reading.rate
        self.count = {kind: len(each) for kind, each in rates.items()}
        # Of two GPUs the faster is the measure: faults slow a GPU down, and nothing speeds one up.
        self.usual = {kind: median_high(each) for kind, each in rates.items()}


def grade(results: list[CheckResult], *, settings: ValidationSettings, baseline: Evidence | None) -> list[CheckResult]:
    """The same results in the same order, with comparisons added to their metrics and slow GPUs named."""
    readings = [_read(result) for result in results]
    siblings = _Peers(readings)
    saved = _Peers(map(_read, baseline.checks)) if baseline else None
    causes = {each.gpu: lowered_power_limit(each.metrics) for each in results if each.name == "inventory"}
    return [
        _graded(result, reading, siblings, saved, settings, causes.get(result.gpu)) if reading else result
        for result, reading in zip(results, readings, strict=True)
    ]


def _read(result: CheckResult) -> _Reading | None:
    """None for what is not judged: CPU arithmetic, wrong answers, unknown models, work too small to fill a GPU."""
    spec, metrics = _RATES.get(result.name), result.metrics
    if spec is None or result.backend != "cuda" or result.status != "passed":
        return None
    rate, limit, assured = (_positive(metrics.get(key)) for key in (spec.metric, "limit", "assuredShare"))
    if not (rate and limit and assured and metrics.get("model")):
        return None
    size = _positive(metrics.get(spec.size or ""))  # As a float, since Pulumi stores every number as one.
    kind = (result.name, metrics["model"], size, limit, assured)
    return _Reading(tuple(map(str, kind)), result.gpu, rate, limit, assured, bool(metrics.get("powerCapped")))


def _positive(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and value > 0 else None


def _graded(
    result: CheckResult,
    reading: _Reading,
    siblings: _Peers,
    saved: _Peers | None,
    settings: ValidationSettings,
    cause: str | None,
) -> CheckResult:
    spec = _RATES[result.name]
    metrics, warnings = dict(result.metrics), list(result.warnings)
    slow, behind = [], []
    if reading.rate < spec.floor * reading.assured * reading.limit:
        slow.append(f"{reading.rate / reading.limit:.0%} of its own limit")

    references = []
    if (count := siblings.count[reading.kind]) > 1:
        references.append(("percentOfSiblings", f"the median of {count} such GPUs", siblings.usual[reading.kind]))
    if saved and (before := saved.own.get((reading.kind, reading.gpu)) or saved.usual.get(reading.kind)):
        references.append(("percentOfBaseline", "the baseline", before))
    elif saved:
        warnings.append(f"the baseline has no {result.name} rate for this model, size and share")

    allowance = reading.assured * (_POWER_CAPPED_ALLOWANCE if reading.power_capped else 1)
    tolerance = settings.tolerance_percent / 100
    for key, name, reference in references:
        ratio = reading.rate / reference
        metrics[key] = figure(100 * ratio)
        if ratio < allowance * (1 - tolerance):
            slow.append(f"{ratio:.0%} of {name}")
        elif ratio < allowance * (1 - tolerance / 2):
            behind.append(f"{ratio:.0%} of {name}")

    update: dict[str, Any] = {"metrics": metrics, "warnings": warnings}
    if slow or behind:
        message = (
            f"slow GPU: {result.gpu} ({metrics['model']}) on {result.node} ran {result.name} at "
            f"{figure(reading.rate):g} {spec.unit}, which is {' and '.join(slow + behind)}"
        )
        if slow and settings.on_slow == "fail":
            advice = "Check its cooling, power, clocks and other users" + (f": {cause}" if cause else "")
            update |= {"status": "failed", "reason": f"{message}. {advice}"}
        else:
            warnings.append(message)
    return result.model_copy(update=update)
