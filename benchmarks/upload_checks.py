"""How often honest uploads are refused and planted faults caught, and how true the report's figures are."""

from dataclasses import replace

import numpy as np
from hospitals import TABLES, Hospital, hospitals, print_table, tables_folder

from nearcase.bundle.site_model import SiteModel
from nearcase.bundle.site_model.options import SiteOptions
from nearcase.domain.cases.cohort import Cohort
from nearcase.onboarding.assessment import Verdict, assess_upload
from nearcase.onboarding.upload_checks import reasons_to_refuse

DRAWS = 25
SIZES = (30, 80)


def turned(cohort: Cohort) -> Cohort:
    return replace(cohort, outcomes=1 - cohort.outcomes)


def refusals(hospital: Hospital, rows: int, seed: int) -> dict[str, bool]:
    upload, others = hospital.draw(rows, seed)
    nothing, good = others.take(np.arange(0)), others.take(np.arange(40))

    def refused(new: Cohort, kept: Cohort = nothing) -> bool:
        return bool(reasons_to_refuse(hospital.bundle, kept, new, SiteOptions()))

    return {
        "honest": refused(upload),
        "honest, on 40 good rows": refused(upload, good),
        "reversed": refused(turned(upload)),
        "reversed, on 40 good rows": refused(turned(upload), good),
        "a column × 2.2": refused(hospital.in_another_unit(upload, 2.2, seed)),
        "a column ÷ 10": refused(hospital.in_another_unit(upload, 0.1, seed)),
        "events only": refused(replace(upload, outcomes=np.ones(rows))),
    }


def report_against_truth(hospital: Hospital, rows: int, seed: int) -> dict[str, float]:
    """The truth is the Brier score on the hospital's other patients."""
    upload, others = hospital.draw(rows, seed)
    current = SiteModel.fit(hospital.bundle)
    site, report = assess_upload(current, current.samples, upload, SiteOptions())
    before, after = (
        np.mean((each.estimate(others).values - others.outcomes) ** 2) for each in (current, site)
    )
    shuffled = replace(upload, outcomes=np.random.default_rng([seed, 1]).permutation(upload.outcomes))
    noise = assess_upload(current, current.samples, shuffled, SiteOptions())[1].after.auc
    return {
        "reported change": report.brier_change.value,
        "true change": after - before,
        "AUC after, shuffled outcomes": np.nan if noise is None else noise,
        **{f"`{verdict}`": report.verdict is verdict for verdict in Verdict},
        "`improved`, but worse": report.verdict is Verdict.IMPROVED and after > before,
        "warned as worse": any(each.code == "worse_after_upload" for each in report.warnings),
    }


def tabulate(title: str, sites: list[Hospital], measure) -> None:
    columns = {
        f"{table}, {rows}": [
            measure(site, rows, seed) for site in sites if site.table == table for seed in range(DRAWS)
        ]
        for table in TABLES
        for rows in SIZES
    }

    def cell(draws: list[dict], name: str) -> str:
        mean = np.nanmean([draw[name] for draw in draws])
        return f"{mean:.0%}" if isinstance(draws[0][name], bool | np.bool_) else f"{mean:.3f}"

    names = next(iter(columns.values()))[0]
    print_table(
        [title, *columns], [[name, *(cell(draws, name) for draws in columns.values())] for name in names]
    )


if __name__ == "__main__":
    sites = list(hospitals(tables_folder(__doc__)))
    tabulate("refused", sites, refusals)
    tabulate("report", sites, report_against_truth)
