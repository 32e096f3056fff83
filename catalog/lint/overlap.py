"""Tools that a model cannot tell apart by their descriptions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from catalog.lint.finding import BLANK, Finding
from catalog.lint.subject import Subject
from catalog.search.terms import terms

# The share of their terms that two descriptions must have in common.
ALIKE = 0.85
# A description is compared only with those that share one of its rarest terms, and only with the latest of them.
RAREST_TERMS = 3
MOST_COMPARED = 20


def overlapping_descriptions(subjects: Sequence[Subject]) -> Iterator[Finding]:
    twins = _twins([subject for subject in subjects if subject.terms])
    for subject, twin in twins.items():
        name, same_server = twin.contract.name, twin.contract.server == subject.contract.server
        identical = subject.description.casefold() == twin.description.casefold()
        message = f"Its description is {'the same as' if identical else 'nearly'} that of {name}."
        # Between servers, the name at least says where the call goes.
        yield subject.finding(
            "overlapping_descriptions",
            "warning" if identical and same_server else "note",
            message,
            "Say when to choose this one, or hide one of the two with a tenant's `deny`.",
            description=BLANK,
        )


def _twins(subjects: Sequence[Subject]) -> dict[Subject, Subject]:
    frequency = Counter(term for subject in subjects for term in subject.terms)
    twins: dict[Subject, Subject] = {}
    earlier: defaultdict[str, list[Subject]] = defaultdict(list)
    for subject in subjects:
        rarest = sorted(sorted(subject.terms), key=frequency.__getitem__)[:RAREST_TERMS]
        # Tools come in order of name, so the latest are those of the same server.
        candidates = (other for term in rarest for other in reversed(earlier[term][-MOST_COMPARED:]))
        if twin := next((other for other in candidates if _alike(subject, other)), None):
            twins[subject] = twin
            if twin not in twins or twin.contract.server == subject.contract.server:
                twins[twin] = subject
        for term in rarest:
            earlier[term].append(subject)
    return twins


def _alike(one: Subject, other: Subject) -> bool:
    shared = len(one.terms & other.terms)
    if shared < ALIKE * (len(one.terms) + len(other.terms) - shared):
        return False
    # Siblings are often worded alike but for the very word in which their names differ, perhaps clipped there.
    telling = tuple(set(terms(one.contract.name)) ^ set(terms(other.contract.name)))
    return not any(term.startswith(telling) for term in one.terms ^ other.terms)
