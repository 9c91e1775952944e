"""Made-up raw tables, and what inspection makes of them."""

from dataclasses import dataclass

import numpy as np

from nearcase.domain.limits import Limits
from nearcase.inspection.findings import OpenQuestions
from nearcase.specs.roles import Roles
from nearcase.tabular.files.table import read_table
from nearcase.training.from_table import TrainingTable, training_table
from tests.support.table_commands import clinic
from tests.support.tables import as_csv, refusal

ROWS = 400


@dataclass(frozen=True)
class Inspected:
    # By column.
    questions: dict[str, str]
    told: str
    # Under the first answer to each question.
    read: TrainingTable
    # The columns whose questions have no proposal.
    undecided: set[str]

    @property
    def spec(self):
        return self.read.spec


def table_from(columns):
    return read_table(as_csv([columns, *zip(*columns.values(), strict=True)]))


def inspected(table, spec=None, outcome="outcome", **flags):
    """Fails unless the first answers settle every question, and a spec that lacks one is refused."""
    table, told = table_from(table) if isinstance(table, dict) else table, []
    roles = Roles(outcome, **flags)

    def read(source, tell=list):
        return training_table(table, roles, source and source.encode(), Limits(), tell)

    try:
        found, asked = read(spec, told.extend), None
    except OpenQuestions as error:
        asked = error
    questions = asked.questions if asked else []
    undecided = {each.column for each in questions if not each.proposal}
    if undecided:
        assert 'is still "?"' in refusal(read, asked.spec).message
    if asked:
        assert asked.spec.count("# QUESTION") == len(questions)
        found = read(asked.answered([each.answers[0] for each in questions]) if undecided else asked.spec)
    messages = {
        each.column: " ".join(q.message for q in questions if q.column == each.column) for each in questions
    }
    return Inspected(messages, " ".join(notice.message for notice in told), found, undecided)


def clean(**columns):
    """A clean table without identifiers, and any further columns."""
    table = clinic(ROWS, strength=1.0)
    del table["patient_id"]
    return table | columns


def planted(values, code, share=0.1):
    return [code if row % round(1 / share) == 3 else value for row, value in enumerate(values)]


def cancer_cohort(count=800):
    """Days to death and to recurrence, each cut short by the study's end."""
    random = np.random.default_rng(1)
    nodes, end = random.poisson(3, count), random.uniform(1500, 5000, count)
    recurrence = random.exponential(6000 / (1 + nodes / 3))
    death = np.minimum(random.exponential(20_000, count), recurrence + random.exponential(1200, count))
    last_seen = np.minimum(death, end)
    return {
        "age": random.normal(55, 12, count).round(),
        "nodes": nodes,
        "rtime": np.ceil(np.minimum(recurrence, last_seen)),
        "recur": (recurrence < last_seen).astype(int),
        "dtime": np.ceil(last_seen),
        "outcome": (death < end).astype(int),
    }
