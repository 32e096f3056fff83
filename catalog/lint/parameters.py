"""Can a model fill in the arguments, and should it be the one to?"""

import re
from collections.abc import Iterator

from catalog.lint.finding import BLANK, Finding, named
from catalog.lint.subject import Parameter, Subject, overlay
from catalog.lint.words import READ_VERBS, is_abbreviation, name_verb, spells_out
from catalog.schema import usable_schema
from catalog.values import Object, compact

_TENANT = re.compile("tenant(?:id|name)?|租户(?:id|编号)?")
_CALLER = re.compile(
    "(?:(?:current|acting|calling)user|caller|actor|requester|operator|principal)id|actinguser|onbehalfof"
)
_USER = re.compile("userid|uid|customerid|用户(?:id|编号)")
_SAYS_CALLER = re.compile(
    r"(?:current|calling|authenticated|logged.in|signed.in) (?:user|customer)|当前(?:登录)?用户", re.I
)
_CREDENTIAL = re.compile("(?:api|secret)key|(?:api|access|auth|bearer|session)token|clientsecret")
_AMOUNTS = frozenset({"amount", "amt", "price", "quantity", "qty", "金额", "数量"})
_CHOICES = re.compile(
    r"(?:one of|(?:allowed|valid|possible) values(?: are)?|可选值[为有]?|取值为?) ?[:：]([^.。\n(（]{3,200})", re.I
)
_CHOICE = re.compile(r"[\w-]{1,30}")
_BETWEEN_CHOICES = re.compile(r",? or |[,，、|]|或")
_MAXIMUM = re.compile(
    r"(?:\bmax(?:imum)?(?: is| of)?|最大值?为?)[:： ]{0,2}(\d{1,15})(?=[)）;；。，]|[.,](?!\d)|$)", re.I
)


def identity_field(subject: Subject) -> Iterator[Finding]:
    for parameter in subject.parameters:
        key = "".join(parameter.words)
        if _TENANT.fullmatch(key) or _CALLER.fullmatch(key) or (_USER.fullmatch(key) and _asks(parameter, subject)):
            message = f"The model chooses `{parameter.name}`, so it could act as someone else."
            source = "principal.tenant" if _TENANT.fullmatch(key) else "principal.id"
            fix = "If the field says who is calling, inject it."
            yield subject.finding("identity_field", "warning", message, fix, inject={parameter.name: source})


def _asks(user: Parameter, subject: Subject) -> bool:
    """In `get_user`, the id says whom to look up and not who asks, unless its description says otherwise."""
    is_object = any(word.removesuffix("s") in ("user", "customer", "member") for word in subject.words)
    return not is_object or _SAYS_CALLER.search(user.description) is not None


def credential_field(subject: Subject) -> Iterator[Finding]:
    masked = subject.contract.settings.sensitive
    names = [each.name for each in subject.parameters if _CREDENTIAL.fullmatch("".join(each.words))]
    if exposed := [name for name in names if name not in masked]:
        message = f"The model is asked for a credential, which would be recorded: {named(exposed)}."
        fix = "Give it to the server in `env` or `headers` if it can take it there, and mask the field."
        yield subject.finding("credential_field", "warning", message, fix, sensitive=exposed)


def unenforced_pattern(subject: Subject) -> Iterator[Finding]:
    # Compiling is the slowest thing that lint does, and few schemas have a pattern.
    if not any("pattern" in text for _, _, text in subject.texts):
        return
    contract = subject.contract
    try:
        faults = usable_schema(subject.schema)[1]
    except ValueError:  # The schema and an overlay may be of two dialects.
        faults = contract.arguments.unenforced
    for fault in dict.fromkeys(faults):
        fix = "Put a pattern that compiles at the same place in a `schema` overlay, or correct it in the server."
        fields = [(each.name, {"pattern": BLANK}) for each in subject.parameters if _is_about(fault, each)]
        snippet = {"schema": overlay(fields)} if fields else {}
        yield subject.finding("unenforced_pattern", "warning", f"In its schema, {fault}.", fix, **snippet)


def _is_about(fault: str, parameter: Parameter) -> bool:
    return parameter.has("pattern") and compact(parameter.keywords["pattern"]) in fault


def unbounded_amount(subject: Subject) -> Iterator[Finding]:
    if subject.contract.is_read or name_verb(subject.words) in READ_VERBS:
        return
    numbers = (each for each in subject.parameters if each.is_of("number", "integer"))
    amounts = (each for each in numbers if not _AMOUNTS.isdisjoint(each.words[-1:]))
    if names := [each.name for each in amounts if not each.has("minimum", "exclusiveMinimum", "enum", "const")]:
        message = f"This write accepts a negative {named(names)}, which passes any rule that only caps it."
        schema = overlay((name, {"minimum": 0}) for name in names)
        yield subject.finding("unbounded_amount", "warning", message, "Give it a lower bound.", schema=schema)


def unconstrained_parameter(subject: Subject) -> Iterator[Finding]:
    if missing := {each.name: limit for each in subject.parameters if (limit := _missing_constraint(each))}:
        message = f"The schema gives no type, or not the limit that the description states, for {named(missing)}."
        fix = "Add it, so that a wrong value is refused before it is sent."
        yield subject.finding("unconstrained_parameter", "note", message, fix, schema=overlay(missing.items()))


def _missing_constraint(parameter: Parameter) -> Object | None:
    if parameter.has("enum", "const", "pattern", "maximum", "exclusiveMaximum"):
        return None
    if not parameter.has("type", "properties", "items", "$ref"):
        return {"type": BLANK}
    if parameter.is_of("number", "integer") and (stated := _MAXIMUM.search(parameter.description)):
        return {"maximum": int(stated[1])}
    if parameter.is_of("string") and (stated := _CHOICES.search(parameter.description)):
        choices = [each.strip(" '\"`“”") for each in _BETWEEN_CHOICES.split(stated[1])]
        if len(choices) > 1 and all(map(_CHOICE.fullmatch, choices)):
            return {"enum": choices}
    return None


def abbreviated_parameter(subject: Subject) -> Iterator[Finding]:
    if names := [each.name for each in subject.undescribed if _is_cryptic(each, subject)]:
        message = f"A model must guess the meaning of {named(names)}: abbreviated, and not described."
        yield subject.finding("abbreviated_parameter", "warning", message, "Describe each.", schema=_described(names))


def undescribed_parameter(subject: Subject) -> Iterator[Finding]:
    if names := [each.name for each in subject.undescribed if not _is_cryptic(each, subject)]:
        message, fix = f"Nothing describes {named(names)}.", "Give the meaning, and the unit or format."
        yield subject.finding("undescribed_parameter", "note", message, fix, schema=_described(names))


def _is_cryptic(parameter: Parameter, subject: Subject) -> bool:
    is_one_letter = len(parameter.name) == 1 and parameter.name.isascii() and parameter.name not in "xyz"
    short = parameter.words if is_one_letter else filter(is_abbreviation, parameter.words)
    return any(is_one_letter or not spells_out(subject.description, word) for word in short)


def _described(names: list[str]) -> Object:
    return overlay((name, {"description": BLANK}) for name in names)
