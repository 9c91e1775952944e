"""What an upload costs in time and memory, and what it adds to each later score."""

import resource
from statistics import median
from time import process_time

import numpy as np
from hospitals import TRAINING_ROWS, print_table, read_sites, tables_folder, trained
from threadpoolctl import threadpool_limits

from nearcase.bundle.site_model import SiteModel
from nearcase.bundle.site_model.options import SiteOptions
from nearcase.domain.cases.cohort import Cohort
from nearcase.onboarding.assessment import assess_upload
from nearcase.onboarding.upload_checks import reasons_to_refuse


def seconds(work, repeats: int) -> float:
    def once() -> float:
        start = process_time()
        work()
        return process_time() - start

    return median(once() for _ in range(repeats))


def upload(current: SiteModel, new: Cohort) -> SiteModel:
    reasons_to_refuse(current.bundle, current.samples, new, SiteOptions())
    return assess_upload(current, current.samples, new, SiteOptions())[0]


def main() -> None:
    # As in a server. Idle BLAS threads spin, and that would count as CPU time.
    threadpool_limits(1)
    spec, samples, _ = read_sites(tables_folder(__doc__) / "gusto.csv")
    samples = [samples[row] for row in np.random.default_rng(0).permutation(len(samples))]
    training, others = Cohort.of(spec, samples[:TRAINING_ROWS]), samples[TRAINING_ROWS:]
    current, cases = SiteModel.fit(trained(spec, training)), [sample.case for sample in others[-32:]]
    retraining = seconds(lambda: trained(spec, training + Cohort.of(spec, others[:80])), repeats=3)
    print(f"Retraining on {TRAINING_ROWS} + 80 rows, without validation: {retraining:.2f} s")

    def costs(rows: int) -> list[str]:
        new = Cohort.of(spec, others[:rows])
        site = upload(current, new) if rows else current
        return [
            f"{rows:,}",
            f"{seconds(lambda: upload(current, new), repeats=9 if rows < 1000 else 1):.3f}" if rows else "",
            f"{seconds(lambda: site.predict(cases[:1]), repeats=2000) * 1e6:.0f}",
            f"{seconds(lambda: site.predict(cases), repeats=300) * 1e6 / len(cases):.0f}",
        ]

    first = seconds(lambda: upload(current, Cohort.of(spec, others[:80])), repeats=9)
    print(f"An 80-row upload with its report takes {first / retraining:.3f} of that.\n")
    header = ["rows", "upload and report, s", "one case, µs", "each of 32 cases, µs"]
    print_table(header, [costs(rows) for rows in (0, 80, 10_000)])
    print(f"Peak memory of the whole run: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
