"""Batches under way, merges that can be undone, erasures to finish, and the worklist's former order."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson
import sqlalchemy as sa
from alembic import op

from nearcase.domain.matching import caseless

revision = "0003"
down_revision = "0002"

TIME = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _add_batches()
    _add_former_ranks()
    op.add_column("sites", sa.Column("erasures_flushed", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("samples", sa.Column("sent_as", sa.Text()))
    op.add_column("merged_patients", sa.Column("joined", sa.Text(), nullable=False, server_default=""))
    op.add_column(
        "merged_patients", sa.Column("untraced_samples", sa.Integer(), nullable=False, server_default="0")
    )
    for (site,) in _run("SELECT DISTINCT site FROM merged_patients").all():
        _trace_merges(site)


def _add_batches() -> None:
    op.create_table(
        "open_batches",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("alive_at", TIME),
        sa.Column("erased", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="open_batches_pk"),
        sqlite_autoincrement=True,
    )
    staged = sa.text("batch IS NOT NULL")
    for table in ("scores", "audit", "pending_summaries", "replies"):
        op.add_column(table, sa.Column("batch", sa.BigInteger()))
        op.create_index(f"{table}_by_batch", table, ["batch"], sqlite_where=staged, postgresql_where=staged)


def _add_former_ranks() -> None:
    op.create_table(
        "former_ranks",
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("changed_in", sa.BigInteger(), nullable=False),
        sa.Column("risk_rank", sa.Double(), nullable=False),
        sa.Column("rise_rank", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("site", "model", "patient_id", "changed_in", name="former_ranks_pk"),
    )
    op.create_index("former_ranks_by_change", "former_ranks", ["site", "model", "changed_in"])
    op.add_column("summaries", sa.Column("changed_in", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("summaries", sa.Column("caseless_id", sa.Text(), nullable=False, server_default=""))
    listed = _run("SELECT site, model, patient_id FROM summaries").mappings().all()
    if listed:
        change = "UPDATE summaries SET caseless_id = :caseless_id"
        op.get_bind().execute(
            sa.text(f"{change} WHERE site = :site AND model = :model AND patient_id = :patient_id"),
            [{**row, "caseless_id": caseless(row["patient_id"])} for row in listed],
        )
    op.create_index("summaries_by_change", "summaries", ["site", "model", "changed_in"])


@dataclass(frozen=True)
class _Merge:
    joined: str
    # Its place in the audit trail, or 0 if it is not there.
    seq: int


def _trace_merges(site: str) -> None:
    """Works out, from the audit trail and the receipts, who joined whom and whose each sample is."""
    stored = _run("SELECT * FROM merged_patients WHERE site = :site", site=site)
    kept = {row.patient_id: row.into for row in stored}
    merges = _replayed(site)
    if any(_line(merges, merged)[-1] != into for merged, into in kept.items()):
        merges = {merged: _Merge(into, 0) for merged, into in kept.items()}
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for merged, into in kept.items():
        groups[into].append(merged)
    untraced: Counter[str] = Counter()
    for into, others in groups.items():
        for sample, owners in _possible_owners(site, [into, *others], merges):
            lines = [_line(merges, owner) for owner in owners]
            # The first identifier that all the possible owners were merged into.
            surest = next(one for one in lines[0] if all(one in line for line in lines))
            untraced.update({one for line in lines for one in line[: line.index(surest)]})
            _run("UPDATE samples SET sent_as = :surest WHERE id = :id", surest=surest, id=sample)
    for merged in kept:
        _run(
            "UPDATE merged_patients SET joined = :joined, untraced_samples = :untraced "
            "WHERE site = :site AND patient_id = :merged",
            joined=merges[merged].joined,
            untraced=untraced[merged],
            site=site,
            merged=merged,
        )


def _replayed(site: str) -> dict[str, _Merge]:
    """The site's merges. Each left two entries: the identifier that was named, and the one kept."""
    requests = defaultdict(list)
    listed = "SELECT * FROM audit WHERE site = :site AND action = 'merge' AND patient_id IS NOT NULL"
    for entry in _run(f"{listed} ORDER BY seq", site=site):
        requests[entry.at, entry.key_id].append(entry)
    merges: dict[str, _Merge] = {}
    for named, into in (entries for entries in requests.values() if len(entries) == 2):
        merged = _line(merges, named.patient_id)[-1]
        if merged != _line(merges, into.patient_id)[-1]:
            merges[merged] = _Merge(into.patient_id, named.seq)
    return merges


def _line(merges: dict[str, _Merge], patient_id: str, before: float = float("inf")) -> list[str]:
    """The identifier, the one that it joined, and so on to the one kept."""
    line = [patient_id]
    while (merge := merges.get(line[-1])) and merge.seq < before:
        line.append(merge.joined)
    return line


def _possible_owners(
    site: str, group: list[str], merges: dict[str, _Merge]
) -> Iterator[tuple[int, set[str]]]:
    """Each sample of a merged patient, with the identifiers that it may have been sent under."""
    theirs = "WHERE site = :site AND patient_id = :one"
    scored: defaultdict[object, set[str]] = defaultdict(set)
    uploaded: defaultdict[object, set[str]] = defaultdict(set)
    for score in _run(f"SELECT model, observed_at, receipt FROM scores {theirs}", site=site, one=group[0]):
        receipt = orjson.loads(score.receipt)
        scored[score.model, score.observed_at, *receipt["features"].items()].add(receipt["patient_id"])
    for one in group:
        for entry in _run(f"SELECT * FROM audit {theirs} AND action = 'add_samples'", site=site, one=one):
            # An entry names the identifier that was kept at the time.
            senders = (sender for sender in group if _line(merges, sender, entry.seq)[-1] == one)
            uploaded[entry.model, entry.detail].update(senders)
    for sample in _run(f"SELECT * FROM samples {theirs}", site=site, one=group[0]).all():
        possible = uploaded[sample.model, f"memory version {sample.added_in}"] or set(group)
        same_visit = scored[sample.model, sample.observed_at, *orjson.loads(sample.features).items()]
        yield sample.id, possible & same_visit or possible


def _run(statement: str, **values: object) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(statement), values)
