"""Faults of real exports, planted in a table of text whose outcome is headed `outcome`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

# A planted column's name tells inspection nothing.
PLANTED = "v1"


@dataclass(frozen=True)
class Planting:
    fault: str
    frame: pd.DataFrame
    # The columns that were renamed, by their old names.
    renamed: dict[str, str] = field(default_factory=dict)
    # Whether PLANTED is known only afterwards, so that a model which rests on it is wrong.
    leaks: bool = False
    # Each row's patient, where the table does not say.
    patients: np.ndarray | None = None


def plantings(clean: pd.DataFrame, time: str | None, random: np.random.Generator) -> Iterator[Planting]:
    """Each fault that the table has a column for. `time` heads its follow-up, if it has any."""
    numbers = clean.drop(columns=["outcome", time, "patient_id"], errors="ignore").apply(_numbers)
    measurements = [name for name, each in numbers.items() if each.nunique() > 20 and each.min() > 0]
    flags = [name for name, each in numbers.items() if set(each.dropna()) == {0, 1}]
    yield from _in_values(clean, measurements, flags, random)
    if "patient_id" not in clean and measurements:
        yield from _copies(clean, numbers[measurements], random)
    if {"0", "1"} <= set(clean["outcome"]) <= {"0", "1", "2"}:
        yield from _in_outcomes(clean, random)
        yield from _in_follow_up(clean, time, random) if time else _follow_up_as_feature(clean, random)


def _numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells, errors="coerce")


def _in_values(
    clean: pd.DataFrame, measurements: list[str], flags: list[str], random: np.random.Generator
) -> Iterator[Planting]:
    def changed(fault: str, names: list[str], share: float, change: Callable[[float], float]) -> Planting:
        name = random.choice(names)
        values = _numbers(clean[name])
        values = values.mask(values.notna() & (random.random(len(clean)) < share), values.map(change))
        return Planting(
            fault, clean.assign(**{name: values}).rename(columns={name: PLANTED}), {name: PLANTED}
        )

    if measurements:
        yield changed("999 in 10% of a measurement", measurements, 0.1, lambda _: 999)
        yield changed("-1 in 10% of a measurement", measurements, 0.1, lambda _: -1)
        yield changed("0 in 10% of a measurement", measurements, 0.1, lambda _: 0)
        for factor in (88.4, 10, 2.2):
            fault = f"a quarter of a measurement times {factor}"
            yield changed(fault, measurements, 0.25, lambda value, factor=factor: round(value * factor, 4))
    if flags:
        yield changed("9 in 5% of a flag", flags, 0.05, lambda _: 9)


def _copies(
    clean: pd.DataFrame, measurements: pd.DataFrame, random: np.random.Generator
) -> Iterator[Planting]:
    def stacked(fault: str, patients: np.ndarray, change: Callable[[np.ndarray], np.ndarray]) -> Planting:
        patients = random.permutation(patients)
        columns = {name: change(each.to_numpy()[patients]).round(4) for name, each in measurements.items()}
        return Planting(fault, clean.iloc[patients].assign(**columns), patients=patients)

    def imputed(values: np.ndarray) -> np.ndarray:
        return np.where(random.random(len(values)) < 0.1, random.permutation(values), values)

    def jittered(values: np.ndarray) -> np.ndarray:
        return values + random.normal(0, 0.05 * np.nanstd(values), len(values))

    everyone = np.arange(len(clean))
    yield stacked("four copies, with a tenth of the measurements drawn again", np.tile(everyone, 4), imputed)
    yield stacked("three copies, with noise on each measurement", np.tile(everyone, 3), jittered)
    yield stacked("a fifth of the patients again, with noise", np.append(everyone, everyone[::5]), jittered)


def _in_outcomes(clean: pd.DataFrame, random: np.random.Generator) -> Iterator[Planting]:
    outcome, count = clean["outcome"], len(clean)
    had_event = (outcome == "1").to_numpy()

    def added(fault: str, values: np.ndarray) -> Planting:
        return Planting(fault, clean.assign(**{PLANTED: values}), leaks=True)

    yield Planting(
        "9 in 5% of the outcome", clean.assign(outcome=outcome.mask(random.random(count) < 0.05, "9"))
    )
    yield added("the outcome again, with 2% wrong", (had_event ^ (random.random(count) < 0.02)).astype(int))
    order = (had_event + random.normal(0, 0.4, count)).argsort().argsort()
    by_outcome = clean.assign(**{PLANTED: 70_000 + 37 * order + random.integers(30, size=count)})
    yield Planting("record numbers, with cases entered last", by_outcome.sort_values(PLANTED), leaks=True)
    last_seen = 44_000 - random.integers(60, size=count) - had_event * random.integers(1500, size=count) // 4
    yield added("the last contact, as a spreadsheet's number", last_seen)
    if "patient_id" not in clean:
        named = clean.assign(record_id=np.arange(count) + 1)
        events = [named.assign(outcome=""), named[["record_id", "outcome"]]]
        yield Planting(
            "the outcome in a later row", pd.concat(events).sort_values("record_id", kind="stable")
        )


def _follow_up_as_feature(clean: pd.DataFrame, random: np.random.Generator) -> Iterator[Planting]:
    # Patients enter evenly over two thirds of a study, and an event falls anywhere in a patient's time.
    shares = np.where(clean["outcome"] == "1", random.random(len(clean)), 1)
    days = np.ceil(random.uniform(1000, 3000, len(clean)) * shares)
    yield Planting("days of follow-up as a feature", clean.assign(**{PLANTED: days}), leaks=True)


def _in_follow_up(clean: pd.DataFrame, time: str, random: np.random.Generator) -> Iterator[Planting]:
    outcome, times, count = clean["outcome"], _numbers(clean[time]), len(clean)
    is_chosen = random.random(count) < 0.7
    yield Planting(
        "no time for most with the event", clean.assign(**{time: times.mask(is_chosen & (outcome == "1"))})
    )
    is_early = (outcome == "0") & (times <= times[outcome == "0"].median())
    yield Planting("no outcome for those censored early", clean.assign(outcome=outcome.mask(is_early, "")))
    yield Planting(
        "0 for the event, and 1 for censored", clean.assign(outcome=outcome.replace({"0": "1", "1": "0"}))
    )
    earlier = times.mask((outcome != "0") | ~is_chosen, times * random.uniform(0.3, 1, count)).round(4)
    yield Planting("the time to another event", clean.assign(**{PLANTED: earlier}), leaks=True)
    named = clean.assign(id=np.arange(count) + 1)
    first = named.assign(outcome="0", **{time: (times / 2).round(4)})
    yield Planting(
        "two intervals for each patient", pd.concat([first, named]).sort_values("id", kind="stable")
    )
    visits = pd.concat([named.assign(visit=1), named.assign(visit=2)]).sort_values("id", kind="stable")
    yield Planting("visits whose times count from the first", visits)
