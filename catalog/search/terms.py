"""Text to terms, in the same way for documents and queries."""

import re
import unicodedata
from collections.abc import Set
from operator import add

import Stemmer

# Han, kana and Hangul: spaces do not mark off their words.
_CJK = "\u3005-\u3007\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
_CJK_RUN = re.compile(f"[{_CJK}]+")
_WORD = re.compile(rf"[^\W_{_CJK}]+")
# get|User, s3|Bucket, HTTP|Server; but URLs and IDs stay whole.
_CAMEL_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])(?![A-Z]s(?![a-z]))")

# Words that say nothing of a task, by kind.
_EMPTY = (
    "a an the this that these those some any each both few more most other such same own no",
    "i me my myself we us our ours you your yours yourself he him his she her it its itself they them their",
    "what which who whom when where why how here there",
    "am is are was were be been being do does did doing have has had having can will should",
    "about against at between by during for from in into of over through to under until with",
    "and as because but if nor or so than then while again further just not now once only too very",
    "d ll m re s t ve aren couldn didn doesn don hasn haven isn shouldn wasn weren wouldn",  # Left by an apostrophe.
)
_STOP_WORDS = frozenset(word for kind in _EMPTY for word in kind.split())
# Nearly as empty, but one may be all that tells two tools apart: scroll_up and scroll_down.
_WEAK_WORDS = ("up", "down", "on", "off", "out", "before", "after", "above", "below", "all")
WEAK_TERMS = frozenset(Stemmer.Stemmer("english").stemWords(_WEAK_WORDS))

# What tools and people call the same thing. A tool's author picks one word of a group, and a query another.
_SAME = (
    "folder directory dir",
    "repository repo",
    "image picture photo",
    "email mail",
    "database db",
    "show list display view",
    "search find",
    "delete remove erase",
    "update edit modify change",
)
_GROUPS = [frozenset(Stemmer.Stemmer("english").stemWords(group.split())) for group in _SAME]


def synonyms(wanted: Set[str]) -> set[str]:
    """The other terms for what these terms say."""
    return {term for group in _GROUPS if group & wanted for term in group} - wanted


def spaced(name: str) -> str:
    """A name as the words that it is made of."""
    return " ".join(re.findall(r"[^\W_]+", _CAMEL_BOUNDARY.sub(" ", name)))


def terms(text: str) -> list[str]:
    """Stemmed words less stop words, then each CJK character and each pair of neighbours."""
    text = unicodedata.normalize("NFKC", text)
    words = []
    for word in _WORD.findall(text):
        words.append(word.casefold())
        # The whole word stays too, so that "github" finds "GitHub".
        if not word.islower() and len(parts := _CAMEL_BOUNDARY.split(word)) > 1:
            words.extend(part.casefold() for part in parts)
    # A stemmer must not be shared between threads, and one without a cache is cheap to make.
    found: list[str] = Stemmer.Stemmer("english", 0).stemWords([word for word in words if word not in _STOP_WORDS])
    for run in _CJK_RUN.findall(text):
        found.extend(run)
        found.extend(map(add, run, run[1:]))
    return found
