"""The one inspection of a training table. Each step sees the table as the earlier answers would leave it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.values import choice_key
from nearcase.domain.matching import listed
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import PATIENT_ID, Kind, Spec, TaskKind
from nearcase.domain.spec.horizon import Horizon
from nearcase.inspection.categories import coded_categories, synonyms
from nearcase.inspection.findings import Certainty, TableFinding
from nearcase.inspection.follow_up import follow_up
from nearcase.inspection.leakage import leakage
from nearcase.inspection.missing_codes import missing_codes
from nearcase.inspection.mixed_units import mixed_units
from nearcase.inspection.outcomes import blank_outcomes, rare_codes, stray_codes, unknown_codes
from nearcase.inspection.patients import patient_column
from nearcase.specs.roles import Roles
from nearcase.specs.saving import Place, write_spec
from nearcase.specs.table_column import TableColumn
from nearcase.specs.training_spec import SpecDraft
from nearcase.tabular.files.table import Table


class Inspection:
    """A table's findings, and the draft of its spec with their corrections and proposed answers.

    A column that a spec or a flag speaks of raises no question. What is sure is still corrected there,
    unless the spec states that very key.
    """

    def __init__(
        self, table: Table, roles: Roles, spec_source: bytes | None, start: Spec | None = None
    ) -> None:
        self.draft = draft = SpecDraft(table, roles, spec_source, start)
        self.findings: list[TableFinding] = []
        self._stated = frozenset(draft.keys.outcome.model_fields_set)
        if not (draft.keys.patient or draft.find(PATIENT_ID)):
            self._add(patient_column(draft.unused(), draft.columns, draft.outcome))
        draft.list_features()
        for name, column in draft.features().items():
            self._inspect_feature(name, column)
        self._inspect_outcome()

    @property
    def questions(self) -> list[TableFinding]:
        return [finding for finding in self.findings if finding.certainty is Certainty.QUESTION]

    def look_for_leakage(self, spec: Spec, cohort: Cohort) -> None:
        """Needs the rows as they were read, in a cohort that is enough to train on."""
        if not self.draft.lists_features:
            headers = {name: each.header for name, each in self.draft.features().items()}
            settled = {headers.get(name) for name in self.draft.taken}
            self._add(each for each in leakage(spec, cohort, headers) if each.column not in settled)

    def notices(self) -> Iterator[Notice]:
        """What was corrected or noted. Columns that may be codes share one line."""
        coded = [finding.column for finding in self.findings if finding.code == "coded_category"]
        for finding in self.findings:
            if finding.certainty is not Certainty.QUESTION and finding.code != "coded_category":
                yield Notice(finding.code, str(finding.problem))
        if coded:
            advice = 'If one holds codes with no order, write kind = "category" for it in a spec.'
            yield Notice("coded_category", f"Read as numbers: {listed(coded)}. {advice}")

    def written(self, spec: Spec) -> str:
        """The spec as TOML, with each finding above its answer."""
        comments: dict[Place, list[str]] = {}
        for finding in self.findings:
            mark = "QUESTION about " * (finding.certainty is Certainty.QUESTION)
            comments.setdefault(finding.place, []).append(f"{mark}{finding.problem}")
        return write_spec(spec, self.draft.keys, comments)

    def _add(self, findings: Iterable[TableFinding]) -> None:
        for finding in list(findings):
            if finding.place[0] == "ignore" and self._is_last_feature(finding.column):
                # A spec needs a feature, so the only answer to propose is to keep it.
                (name,) = self.draft.features()
                finding = replace(finding, place=("features", name, "kind"), answer={})
            self.findings.append(finding)
            finding.amend(self.draft.keys)

    def _is_last_feature(self, header: str) -> bool:
        return [column.header for column in self.draft.features().values()] == [header]

    def _inspect_feature(self, name: str, column: TableColumn) -> None:
        keys = self.draft.keys.features[name]
        is_open = not (self.draft.lists_features or name in self.draft.taken)
        if (
            column.kind is Kind.CATEGORY
            and not (keys.categories or keys.analyte)
            and keys.kind in (None, Kind.CATEGORY)
        ):
            self._add(synonyms(column.without(keys.missing), ("features", name, "categories")))
        if column.kind is not Kind.NUMBER or keys.categories or keys.kind is Kind.CATEGORY:
            return
        if "missing" not in keys.model_fields_set:
            found = missing_codes(name, column.header, column.filled_values, keys.analyte)
            self._add(each for each in found if is_open or each.certainty is Certainty.SURE)
        if is_open:
            column = column.without(keys.missing)
            self._add(mixed_units(column.header, column.filled_values))
            self._add(coded_categories(name, column))

    def _inspect_outcome(self) -> None:
        keys = self.draft.keys.outcome
        is_open = not self._stated & {"classes", "missing"} and (not keys.task or bool(self.draft.roles.time))
        named = {choice_key(name) for name in (keys.event, self.draft.roles.event, *keys.competing) if name}
        if is_open:
            self._add(
                stray_codes(
                    self._outcome(), [key for key in unknown_codes(self._outcome()) if key not in named]
                )
            )
        if not keys.classes and self._outcome().kind is Kind.CATEGORY:
            self._add(synonyms(self._outcome(), ("outcome", "classes")))
        times = list(follow_up(self.draft, self._outcome()))
        self._add(times)
        if is_open and not (keys.time_column or keys.classes):
            if times and len(self._outcome().key_counts) > 2 and not self._outcome().is_yes_or_no:
                # These are the ways in which follow-up ends, and no quantity.
                keys.task = TaskKind.SEVERAL_CLASSES
            else:
                self._add(stray_codes(self._outcome(), rare_codes(self._outcome())))
        # Under a horizon, a spec's naming the outcome does not say why so much of it is blank.
        settling = {"missing"} if Horizon.parse(keys.horizon) else {"missing", "column", "classes"}
        if not self._stated & settling:
            self._add(blank_outcomes(self.draft.outcome, keys.missing))

    def _outcome(self) -> TableColumn:
        return self.draft.outcome.without(self.draft.keys.outcome.missing)
