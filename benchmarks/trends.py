"""How many deaths a trend's alert comes before, and how many alerts no death follows, on long_pbcseq."""

from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from hospitals import print_table, trained
from nearcase.services.models.library import Library
from nearcase.services.patients.histories import histories_of
from nearcase.services.patients.trends import trend_in
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.store.engine.database import Database
from nearcase.store.queries.scoring.visits import StoredVisit
from nearcase.store.tables import Scope

from nearcase.bundle.site_model import SiteModel
from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.score import ModelStamp, SiteTiers
from nearcase.domain.spec import Spec
from nearcase.specs.training_spec import infer_spec
from nearcase.tabular.cases import read_samples
from nearcase.tabular.files.table import read_table

FOLDS = 5


def alerts(spec: Spec, samples: Sequence[Sample], library: Library) -> Iterator[tuple[Sample, bool]]:
    """Each visit after a patient's first, and whether the trend up to it alerts under a held-out model."""
    visits = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: sample.case.observed_at):
        visits[sample.case.patient_id].append(sample)
    for held_out in np.array_split(np.random.default_rng(0).permutation(sorted(visits)), FOLDS):
        bundle = trained(spec, Cohort.of(spec, [s for s in samples if s.case.patient_id not in held_out]))
        stamp, tiers = ModelStamp(bundle.name, bundle.version, 0), SiteTiers(0, bundle.spec.tiers)
        model = SiteModel.fit(bundle)
        active = ActiveModel(Scope("benchmark", bundle.name), model, CaseReader(bundle.spec), stamp, tiers)
        for patient in held_out:
            cases, now = [sample.case for sample in visits[patient]], datetime.now(UTC)
            predicted = zip(cases, model.predict(cases), strict=True)
            scores = [
                StoredVisit.of(active.new_score(case, prediction, None, now))
                for case, prediction in predicted
            ]
            for seen, sample in enumerate(visits[patient][1:], 2):
                [history] = histories_of(active, library, {patient: scores[:seen]})
                yield sample, trend_in(active, history, scores[:seen]).alert


def main(path: Path) -> None:
    table = read_table(path.read_bytes().replace(b"visit_date", b"observed_at", 1))
    spec, _ = infer_spec(table, "outcome")
    samples = read_samples(table, CaseReader(spec), training=True).samples
    with TemporaryDirectory() as folder, Database(f"sqlite:///{folder}/unused.db") as database:
        found = list(alerts(spec, samples, Library(database)))
    raised = [sample for sample, alert in found if alert]

    def deaths(among: Sequence[Sample]) -> int:
        return len({sample.case.patient_id for sample in among if sample.outcome})

    lines = {
        "deaths within two years of a visit": deaths(samples),
        "of those, within two years of a second or later visit": deaths([sample for sample, _ in found]),
        "of those, with an alert in the two years before": deaths(raised),
        "second or later visits": len(found),
        "of those, with an alert": len(raised),
        "of those, with no death within two years": sum(not sample.outcome for sample in raised),
    }
    print_table(["long_pbcseq", "count"], [[name, f"{count:,}"] for name, count in lines.items()])


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="the folder of long_pbcseq.csv")
    main(parser.parse_args().tables / "long_pbcseq.csv")
