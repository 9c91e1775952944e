"""The pages that the menu leads to, in its order."""

from dataclasses import dataclass

from nearcase.domain.access import Role

YOUR_SITE = "Your site"


@dataclass(frozen=True)
class Entry:
    # The address under a model, and what its template sets `section` to.
    page: str
    name: str
    role: Role = Role.SCORER
    # The drop-down list that holds it, if any.
    group: str = ""


ENTRIES = (
    Entry("worklist", "Worklist"),
    Entry("score", "Score a patient"),
    Entry("table", "Score a table"),
    Entry("card", "Model card"),
    Entry("outcomes", "Outcomes due", Role.STEWARD, YOUR_SITE),
    Entry("quality", "Quality", Role.STEWARD, YOUR_SITE),
    Entry("tiers", "Tiers", Role.STEWARD, YOUR_SITE),
    Entry("onboard", "Onboard", Role.STEWARD, YOUR_SITE),
    Entry("samples", "Samples", Role.STEWARD, YOUR_SITE),
    Entry("export", "Export", Role.STEWARD, YOUR_SITE),
    Entry("codes", "Unmatched codes", Role.STEWARD, YOUR_SITE),
    Entry("identifiers", "Merge or erase", Role.STEWARD, YOUR_SITE),
    Entry("audit", "Audit trail", Role.STEWARD, YOUR_SITE),
)


def menu_for(role: Role) -> dict[str, list[Entry]]:
    """The entries that the role may open, by their group."""
    groups: dict[str, list[Entry]] = {}
    for entry in ENTRIES:
        if role.covers(entry.role):
            groups.setdefault(entry.group, []).append(entry)
    return groups
