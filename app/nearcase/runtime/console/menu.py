"""The pages that the menu leads to, in its order."""

from dataclasses import dataclass

from nearcase.domain.access import Role

YOUR_SITE = "Your site"


@dataclass(frozen=True)
class MenuEntry:
    # The address under a model, and what its template sets `section` to.
    page: str
    name: str
    role: Role = Role.SCORER
    # The drop-down list that holds it, if any.
    group: str = ""


ENTRIES = (
    MenuEntry("worklist", "Worklist"),
    MenuEntry("score", "Score a patient"),
    MenuEntry("table", "Score a table"),
    MenuEntry("card", "Model card"),
    MenuEntry("outcomes", "Outcomes due", Role.STEWARD, YOUR_SITE),
    MenuEntry("quality", "Quality", Role.STEWARD, YOUR_SITE),
    MenuEntry("tiers", "Tiers", Role.STEWARD, YOUR_SITE),
    MenuEntry("onboard", "Onboard", Role.STEWARD, YOUR_SITE),
    MenuEntry("samples", "Samples", Role.STEWARD, YOUR_SITE),
    MenuEntry("export", "Export", Role.STEWARD, YOUR_SITE),
    MenuEntry("codes", "Unmatched codes", Role.STEWARD, YOUR_SITE),
    MenuEntry("identifiers", "Merge or erase", Role.STEWARD, YOUR_SITE),
    MenuEntry("audit", "Audit trail", Role.STEWARD, YOUR_SITE),
)


def menu_for(role: Role) -> dict[str, list[MenuEntry]]:
    """The entries that the role may open, by their group."""
    groups: dict[str, list[MenuEntry]] = {}
    for entry in ENTRIES:
        if role.covers(entry.role):
            groups.setdefault(entry.group, []).append(entry)
    return groups
