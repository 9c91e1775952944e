"""The one inspection of a training table. Each step sees the table as the earlier answers would leave it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.values import choice_key, flag_of
from nearcase.domain.matching import listed
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import PATIENT_ID, Category, Kind, Spec, TaskKind
from nearcase.domain.spec.horizon import Horizon
from nearcase.inspection.categories import bands_as_dates, coded_categories, synonyms
from nearcase.inspection.contrasts import Contrast, rank_contrast
from nearcase.inspection.endings import LOST, endings, event_of_two
from nearcase.inspection.events import join_events
from nearcase.inspection.findings import Answer, Certainty, OpenQuestions, TableFinding
from nearcase.inspection.follow_up import Time, find_times, named_time
from nearcase.inspection.leakage import leakage
from nearcase.inspection.left_out import unknown_outcomes, unlike_rows
from nearcase.inspection.missing_codes import missing_codes
from nearcase.inspection.mixed_units import mixed_units
from nearcase.inspection.outcomes import rare_codes, stray_codes, unknown_codes
from nearcase.inspection.patients import patient_column
from nearcase.inspection.proposals import comment_on
from nearcase.inspection.shared_codes import suspect_codes
from nearcase.inspection.suspects import Suspect, find_suspects
from nearcase.inspection.time_column import time_for_horizon, time_origin, time_unit
from nearcase.specs.inference import classes_in
from nearcase.specs.keys import UNANSWERED, Place
from nearcase.specs.roles import Roles
from nearcase.specs.saving import write_spec
from nearcase.specs.table_column import TableColumn
from nearcase.specs.training_spec import SpecDraft
from nearcase.tabular.files.table import Table


class Inspection:
    """A table's findings, and the draft of its spec under their corrections and first answers.

    A column that a spec or a flag speaks of raises no question. What is sure is still corrected there,
    unless the spec states that very key.
    """

    def __init__(
        self, table: Table, roles: Roles, spec_source: bytes | None, start: Spec | None = None
    ) -> None:
        self.draft = draft = SpecDraft(table, roles, spec_source, start)
        self.findings: list[TableFinding] = []
        self._stated = frozenset(draft.keys.outcome.model_fields_set)
        self._horizon = Horizon.parse(draft.keys.outcome.horizon)
        if not (draft.keys.patient or draft.find(PATIENT_ID)):
            self.add(patient_column(draft.unused(), draft.columns, draft.outcome))
        patient, time = draft.find(draft.keys.patient, PATIENT_ID), draft.find(draft.keys.outcome.time_column)
        if joined := patient and join_events(patient, draft.outcome, time, draft.columns):
            self.draft = SpecDraft(joined, roles, spec_source, start)
            self.draft.keys.patient = draft.keys.patient
            message = (
                "it lies in a later row than the patient's features, so it is joined to the first row. "
                "Nothing else in the later rows is used."
            )
            self.add(
                [TableFinding("joined_rows", Certainty.NOTE, draft.outcome.header, message, ("patient",))]
            )
        self.draft.list_features()
        self._inspect_features()
        self._times = self._inspect_outcome()
        self._suspects = find_suspects(self._open_features(), self._times, named_time(self.draft))
        self.add(each.question() for each in self._suspects if each.is_certain)

    @property
    def table(self) -> Table:
        """The table to train on, in which a patient's events may have been joined."""
        return self.draft.outcome.table

    @property
    def questions(self) -> list[TableFinding]:
        return [finding for finding in self.findings if finding.is_question]

    @property
    def suspects(self) -> dict[str, Suspect]:
        """By feature, those that look like something else, and have not been asked about."""
        asked = {finding.column for finding in self.questions if finding.place[0] == "ignore"}
        by_header = {each.column.header: each for each in self._suspects if each.column.header not in asked}
        features = self.draft.features()
        return {name: by_header[each.header] for name, each in features.items() if each.header in by_header}

    def add(self, findings: Iterable[TableFinding]) -> None:
        """Records each finding, and amends the draft by its first answer."""
        for finding in list(findings):
            if finding.is_question and finding.place[0] == "ignore":
                finding = self._with_possible_answers(finding)
            self.findings.append(finding)
            for answer in finding.answers[:1]:
                answer.amend(self.draft.keys)

    def _with_possible_answers(self, question: TableFinding) -> TableFinding:
        """A column that is no feature can only be ignored, and a spec's last feature only kept."""
        headers = [column.header for column in self.draft.features().values()]
        if question.column not in headers:
            return replace(question, certainty=Certainty.QUESTION, answers=question.answers[:1])
        if len(headers) == 1:
            return replace(question, certainty=Certainty.UNDECIDED, answers=question.answers[-1:])
        return question

    def inspect_rows(self, cohort: Cohort, row_numbers: Sequence[int]) -> None:
        """The checks of which rows were read as the cohort, and of what they say of each patient."""
        draft, confirmed = self.draft, self.draft.keys.confirmed
        named = named_time(draft)
        others = [each for each in draft.columns if each is not draft.outcome]
        if not confirmed.left_out_rows:
            times = [named] if named else [each for each in self._times if each.is_certain]
            is_left_out = ~np.isin(self.table.row_numbers, row_numbers)
            days, features = times[0].values if times else None, list(draft.features().values())
            self.add(unlike_rows(is_left_out, self._outcome(), days, features, others))
        if named and self._horizon and len(cohort) and not confirmed.follow_up_from_each_row:
            self.add(time_origin(named, cohort, self._horizon, others))

    def look_for_leakage(self, spec: Spec, cohort: Cohort) -> None:
        """Needs the rows as they were read, in a cohort that is enough to train on."""
        headers = {each.header for each in self._open_features()}
        features = {name: each for name, each in self.draft.features().items() if each.header in headers}
        if features:
            self.add(leakage(spec, cohort, features, self.suspects))

    def notices(self) -> Iterator[Notice]:
        """What was corrected or noted. Columns that may be codes share one line."""
        coded = [finding.column for finding in self.findings if finding.code == "coded_category"]
        for finding in self.findings:
            if not finding.is_question and finding.code != "coded_category":
                yield Notice(finding.code, str(finding.problem))
        if coded:
            advice = 'If one holds codes with no order, write kind = "category" for it in a spec.'
            yield Notice("coded_category", f"Read as numbers: {listed(coded)}. {advice}")

    def check_settled(self) -> None:
        """Raises OpenQuestions if there are any."""
        if self.questions:
            raise OpenQuestions(self.questions, self.written)

    def written(self, chosen: Sequence[Answer | None] = ()) -> str:
        """The spec as TOML, with each finding above its key, and this answer or "?" for each question."""
        draft, answers = self.draft.copy(), dict[Place, object]()
        for question, answer in zip(self.questions, chosen, strict=True):
            if answer is None or answer is not question.proposal:
                question.undo(draft.keys)
                answers |= answer.keys if answer else dict.fromkeys(question.answers[0].keys, UNANSWERED)
        listed_at: dict[Place, Place] = {
            ("ignore", column.header): ("features", name, "ignore")
            for name, column in draft.features().items()
        }
        comments: dict[Place, list[str]] = {}
        for finding in self.findings:
            is_open = finding.certainty is Certainty.UNDECIDED and answers.get(finding.place) == UNANSWERED
            comments.setdefault(listed_at.get(finding.place, finding.place), []).extend(
                comment_on(finding, is_open)
            )
        answers = {listed_at.get(place, place): value for place, value in answers.items()}
        return write_spec(draft.finished()[0], draft.keys, comments, answers)

    def _open_features(self) -> list[TableColumn]:
        """The features that no spec lists, without their codes for a gap."""
        draft = self.draft
        features = {} if draft.lists_features else draft.features()
        return [
            column.without(draft.keys.features[name].missing)
            for name, column in features.items()
            if name not in draft.taken
        ]

    def _inspect_features(self) -> None:
        draft, numbers = self.draft, {}
        for column in () if draft.lists_features else draft.unused():
            self.add(bands_as_dates(column, ("ignore", column.header)))
        for name, column in draft.features().items():
            keys, place = draft.keys.features[name], ("features", name, "categories")
            if keys.categories:
                continue
            if column.kind is Kind.CATEGORY and not keys.analyte and keys.kind in (None, Kind.CATEGORY):
                self.add([*synonyms(column.without(keys.missing), place), *bands_as_dates(column, place)])
            elif column.kind is Kind.NUMBER and keys.kind is not Kind.CATEGORY:
                numbers[name] = column
        codes = suspect_codes(numbers, {name: draft.keys.features[name].analyte or name for name in numbers})
        for name, column in numbers.items():
            keys, is_open = draft.keys.features[name], not (draft.lists_features or name in draft.taken)
            if "missing" not in keys.model_fields_set:
                found = missing_codes(name, column, codes[name], self._outcome())
                self.add(each for each in found if is_open or not each.is_question)
            if is_open:
                self.add(mixed_units(name, column.without(keys.missing), self._outcome()))
                self.add(coded_categories(name, column.without(keys.missing)))

    def _inspect_outcome(self) -> list[Time]:
        """Returns the other columns that may be times of follow-up."""
        draft, keys = self.draft, self.draft.keys.outcome
        if draft.outcome.holds_dates:
            return []
        is_open = not self._stated & {"classes", "missing"} and (not keys.task or bool(draft.roles.time))
        named = filter(None, (keys.event, draft.roles.event, *keys.competing, *keys.censored))
        unknown = set(unknown_codes(self._outcome()) if is_open else ()) - set(map(choice_key, named))
        lost = sorted(filter(LOST.fullmatch, unknown))
        self.add(stray_codes(self._outcome(), sorted(unknown.difference(lost))))
        times = [] if keys.time_column else self._inspect_horizon()
        self.add(stray_codes(self._outcome(), [] if keys.time_column else lost))
        if not keys.classes and self._outcome().kind is Kind.CATEGORY:
            self.add(synonyms(self._outcome(), ("outcome", "classes")))
        if keys.time_column:
            self._inspect_endings()
            times = find_times(draft, self._outcome(), self._open_features())
        elif is_open and not keys.classes:
            has_time = any(each.is_certain for each in times)
            if has_time and len(self._classes()) > 2:
                # These are the ways in which follow-up ends, and no quantity.
                keys.task = TaskKind.SEVERAL_CLASSES
            else:
                self.add(stray_codes(self._outcome(), rare_codes(self._outcome())))
        is_unnamed = not (keys.event or draft.roles.event or keys.time_column)
        if is_unnamed and keys.task in (None, TaskKind.TWO_CLASSES) and len(self._classes()) == 2:
            self.add(event_of_two(draft.outcome.header, self._classes()))
        # Under a horizon, a spec's naming the outcome does not say why so much of it is blank.
        if not self._stated & ({"missing"} if self._horizon else {"missing", "column", "classes"}):
            self.add(
                unknown_outcomes(self._outcome(), lacks_time=bool(self._horizon and not keys.time_column))
            )
        return times

    def _inspect_horizon(self) -> list[Time]:
        """Where no time is named. A horizon needs one, even from a column that is no feature."""
        columns = [*self._open_features(), *(self.draft.unused() if self._horizon else ())]
        times = find_times(self.draft, self._outcome(), columns)
        likely = [each for each in times if each.is_certain or each.has_shape]
        if self._horizon and likely:
            self.add([time_for_horizon(likely, self._outcome(), self._horizon)])
        # Ignoring a column that is no feature loses nothing.
        unused = self.draft.unused()
        return [
            replace(each, is_certain=True) if each.column in unused and each.has_shape else each
            for each in times
        ]

    def _inspect_endings(self) -> None:
        draft, keys = self.draft, self.draft.keys.outcome
        outcome, time = self._outcome(), named_time(draft)
        if time and self._horizon and not keys.time_unit:
            self.add(time_unit(time.column, self._horizon))
        is_yes = {key: flag_of(key) == 1 for key in outcome.key_counts}
        rows = np.array([is_yes.get(key, False) for key in outcome.keys])
        follow_up = rank_contrast(time.values, rows) if time else Contrast()
        self.add(endings(outcome.header, self._classes(), keys, keys.event or draft.roles.event, follow_up))

    def _classes(self) -> Sequence[Category]:
        stated = [Category(name, tuple(own.aliases)) for name, own in self.draft.keys.outcome.classes.items()]
        return stated or classes_in(self._outcome())

    def _outcome(self) -> TableColumn:
        return self.draft.outcome.without(self.draft.keys.outcome.missing)
