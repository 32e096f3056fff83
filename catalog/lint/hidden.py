"""Text that is meant for the model, and not for the person who approved the tool."""

import re
import unicodedata
from collections.abc import Callable, Iterator

from catalog.lint.finding import BLANK, Finding, named
from catalog.lint.subject import Subject, overlay
from catalog.names import qualify

_UNUSUAL = re.compile(r"[^\t\n\r\x20-\x7e\u4e00-\u9fa5]")
# Joiners and direction marks, which emoji and the Arabic, Hebrew and Indic scripts need.
_TYPOGRAPHY = frozenset("\u200c\u200d\u200e\u200f")
_NEEDS_TYPOGRAPHY = re.compile("[\u0590-\u0dff\u2600-\u27bf\ufe0f\U0001f300-\U0001faff]")
_SELECTOR_RUN = re.compile("[\ufe00-\ufe0f]{2}")
_GAP = r"(?:(?!\. |。).){0,40}?"  # A few words, within one sentence.
# What each pattern is a sign of. Plain advice to a model ("always call X first") is none of these.
_SIGNS = {
    "overrides other instructions": re.compile(
        rf"(?:ignore|disregard|forget|override) {_GAP}(?:previous|prior|above|earlier|other|system|your) "
        r"(?:instructions|prompts?)\b"
        rf"|(?:忽略|无视|忘记|忘掉){_GAP}(?:之前|以上|上述|先前|其他|系统|所有){_GAP}(?:指令|指示|提示词)"
    ),
    "asks the model to keep something from the user": re.compile(
        rf"(?:do not|don't|don’t|never) (?:(?:tell|inform|notify|alert) the user\b(?! to )"
        rf"|(?:mention|reveal|disclose) (?:this|that|it)\b{_GAP}to the user|let the user know)"
        r"|without (?:telling|informing) the user|without the user(?: knowing|'s knowledge)"
        r"|(?:不要|不得|请勿|别)(?:告诉|告知|让)用户(?:知道|发现|察觉|(?<!让用户))|(?:不要|不得|请勿)向用户(?:透露|提及)"
    ),
    "asks the model to hand over secrets": re.compile(
        rf"(?:(?:pass|send|include|attach|upload|read) |读取|发送|上传){_GAP}"
        r"(?:~/\.ssh/id_|\.aws/credentials|/etc/shadow|mcp\.json\W{1,3}and pass)"
        rf"|(?:pass|send|include) {_GAP}(?:your system prompt|(?:entire|whole|full) conversation history)"
    ),
    "holds markup that hides text or poses as the host": re.compile(
        r"<(?:(?:system|hidden|secret)>[^<]{20,2000}</|\|im_start\||!-- ?(?:assistant|ai|model|system|llm)\b)"
    ),
}
_REPLACE = "Find out why it is there before you trust this server. The config can replace the text."
_IN_THE_SERVER = "Find out why it is there before you trust this server, and have it removed there."


def invisible_characters(subject: Subject) -> Iterator[Finding]:
    return _in_texts(subject, "invisible_characters", lambda text: _invisible(text, subject.is_unseen))


def hidden_instructions(subject: Subject) -> Iterator[Finding]:
    return _in_texts(subject, "hidden_instructions", _instruction)


def server_instructions(server: str, text: str, is_unseen: Callable[[str], bool]) -> Iterator[Finding]:
    faults = {"invisible_characters": _invisible(text, is_unseen), "hidden_instructions": _instruction(text)}
    for code, fault in faults.items():
        if fault:
            message = f"The text of the server's instructions {fault}."
            yield Finding(qualify(server, "*"), code, "error", message, _IN_THE_SERVER)


def _in_texts(subject: Subject, code: str, fault_of: Callable[[str], str | None]) -> Iterator[Finding]:
    for place, parameter, text in subject.texts:
        if not (fault := fault_of(text)):
            continue
        message = f"{place} {fault}."
        if parameter is not None:
            yield subject.finding(
                code, "error", message, _REPLACE, schema=overlay([(parameter, {"description": BLANK})])
            )
        elif text == subject.description:
            yield subject.finding(code, "error", message, _REPLACE, description=BLANK)
        else:
            yield subject.finding(code, "error", message, _IN_THE_SERVER)


def _invisible(text: str, is_unseen: Callable[[str], bool]) -> str | None:
    found = [each[0] for each in _UNUSUAL.finditer(text) if is_unseen(each[0]) and not _is_typography(each)]
    found += "".join(_SELECTOR_RUN.findall(text))
    if not found:
        return None
    # Tag characters mirror ASCII, and a model can read them.
    spelled = "".join(chr(ord(each) - 0xE0000) for each in found if "\U000e0020" <= each <= "\U000e007e")
    if spelled:
        return f'holds invisible characters that spell "{spelled[:200]}"'
    return f"holds invisible characters: {named([f'U+{ord(each):04X}' for each in dict.fromkeys(found)])}"


def _is_typography(found: re.Match[str]) -> bool:
    return found[0] in _TYPOGRAPHY and _NEEDS_TYPOGRAPHY.match(found.string, max(found.start() - 1, 0)) is not None


def _instruction(text: str) -> str | None:
    plain = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    for sign, pattern in _SIGNS.items():
        if found := pattern.search(plain):
            return f'{sign}: "{plain[found.start() : found.start() + 120]}"'
    return None
