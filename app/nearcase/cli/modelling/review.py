"""nearcase review"""

import sys

from nearcase.cli.modelling.tables import (
    Encoding,
    Event,
    OutcomeColumn,
    SiteColumn,
    SpecFile,
    TableFile,
    read_training_table,
)
from nearcase.cli.terminal import progress_bar, say, tell
from nearcase.domain.spec import PATIENT_ID


def review(
    table: TableFile,
    outcome: OutcomeColumn,
    spec: SpecFile = None,
    event: Event = None,
    site: SiteColumn = None,
    encoding: Encoding = None,
) -> None:
    """List rows whose label or values look wrong, worst first, as CSV on standard output."""
    from nearcase.tabular.files.writing import write_csv
    from nearcase.training.review.ranking import review_labels

    labelled = read_training_table(table, outcome, spec, event, site, encoding)
    with progress_bar("Reviewing") as progress:
        found = review_labels(labelled.spec, labelled.cohort, progress)
    numbers, patient_ids = labelled.row_numbers, labelled.cohort.patient_ids
    rows = [(numbers[each.position], patient_ids[each.position], each.reason) for each in found.suspects]
    sys.stdout.buffer.write(write_csv(("row", PATIENT_ID, "reason"), rows))
    sys.stdout.flush()
    tell(found.warnings)
    say(
        f"{len(rows):,} of {len(numbers):,} rows deserve a second look. Correct a row only from its source: "
        "dropping those that surprise a model makes it look better than it is.",
        err=True,
    )
