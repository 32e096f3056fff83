"""Who may answer for whose calls."""

from broker.record import Approval, Entry
from catalog.principal import Principal

# The issuer of whoever runs a team's config on the command line without naming a `principal`. No token can have it.
OPERATOR = "operator"


def may_approve(person: Principal, approval: Approval) -> bool:
    if roles := approval.question.approver_roles:
        # By id alone: the same person may be known under another issuer on the command line.
        second_person = person.tenant == approval.tenant and person.id != approval.principal
        return second_person and set(roles) <= set(person.roles)
    return person.key == approval.owner or person.issuer == OPERATOR


def may_deny(person: Principal, approval: Approval) -> bool:
    """Also who may see it."""
    return person.key == approval.owner or person.issuer == OPERATOR or may_approve(person, approval)


def may_settle(person: Principal, entry: Entry) -> bool:
    """Calling a write failed lets it be sent again, so what needed a second person is not the caller's to settle."""
    if person.issuer == OPERATOR:
        return True
    if roles := entry.checks.get("approval", {}).get("approver_roles"):
        return person.tenant == entry.tenant and person.id != entry.principal and set(roles) <= set(person.roles)
    return person.key == entry.owner
