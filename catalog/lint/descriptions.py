"""Does the description tell a model what the tool does?"""

from collections.abc import Iterator

from catalog.lint.finding import BLANK, Finding, named
from catalog.lint.subject import Subject
from catalog.lint.words import (
    READ_VERBS,
    is_abbreviation,
    mentions_change,
    name_verb,
    opening_verb,
    specific_terms,
    spells_out,
)
from catalog.risk import WRITE_VERBS, hint
from catalog.search.terms import terms

_DESCRIBE = "Say what it does, to what, and when to choose it."
# A description with more terms than this says something, whatever they are.
_MOST_TERMS_OF_A_VAGUE_ONE = 40
# A longer name, such as `mark_all_notifications_read`, may leave nothing to add.
_MOST_TERMS_OF_A_TERSE_NAME = 2


def missing_description(subject: Subject) -> Iterator[Finding]:
    if not subject.description:
        yield subject.finding("missing_description", "warning", "It has no description.", _DESCRIBE, description=BLANK)


def vague_description(subject: Subject) -> Iterator[Finding]:
    if not subject.description or len(subject.terms) > _MOST_TERMS_OF_A_VAGUE_ONE:
        return
    specific = specific_terms(subject.description)
    if not specific:
        message = "Its description would fit any tool."
        yield subject.finding("vague_description", "warning", message, _DESCRIBE, description=BLANK)
    elif len(specific) <= _MOST_TERMS_OF_A_TERSE_NAME and specific.issubset(terms(subject.contract.tool)):
        message = "Its description only repeats its name."
        yield subject.finding("vague_description", "note", message, _DESCRIBE, description=BLANK)


def silent_write(subject: Subject) -> Iterator[Finding]:
    contract = subject.contract
    if contract.is_read or opening_verb(subject.description) not in READ_VERBS:
        return
    # A tool that merely lacks annotations may well be the read that it sounds like.
    declared = hint(contract.definition, "readOnlyHint") is False or hint(contract.definition, "destructiveHint")
    writes = contract.settings.risk or declared or name_verb(subject.words) in WRITE_VERBS
    if writes and not mentions_change(subject.description):
        message = f"Its risk is {contract.risk}, but its description speaks only of reading."
        fix = "Say what it changes. If it changes nothing, set `risk: read` instead."
        yield subject.finding("silent_write", "warning", message, fix, description=BLANK)


def abbreviated_name(subject: Subject) -> Iterator[Finding]:
    short = [word for word in subject.words if is_abbreviation(word) and word not in subject.contract.server.lower()]
    # Letters cannot be matched against a description in another script.
    if not short or any(not term.isascii() for term in subject.terms):
        return
    if unexplained := [word for word in short if not spells_out(subject.description, word)]:
        message = f"Its name abbreviates {named(unexplained)}, and its description does not spell that out."
        fix = "Use the full words in the description, so that a search for them finds it."
        yield subject.finding("abbreviated_name", "note", message, fix, description=BLANK)
