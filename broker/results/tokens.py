"""Credentials that give themselves away by their shape."""

import re


def _starting(prefix: str, inside: str = "A-Za-z0-9") -> str:
    """A prefix that ordinary words also hold counts only at the start of a word, or after an escape."""
    return rf"{prefix}(?:(?<![{inside}]{prefix})|(?<=\\[nrt]{prefix})|(?<=%[0-9A-F]{{2}}{prefix}))"


# Each pattern starts with its own prefix, so that text without any is passed over at the speed of a search.
_SHAPES = {
    "gh": r"gh[pousr]_[A-Za-z0-9]{30,}",
    "github_pat_": r"github_pat_\w{22,}",
    "glpat-": r"glpat-[\w-]{20,}",
    "xox": r"xox[abeprs]-\d[A-Za-z0-9-]{10,}",
    "xapp-": r"xapp-\d-[A-Za-z0-9-]{20,}",
    "ya29.": r"ya29\.[\w-][\w.-]{40,}+",
    "AKIA": r"AKIA[0-9A-Z]{16}\b",
    "ASIA": r"ASIA(?=[A-Z]{0,15}\d)[0-9A-Z]{16}\b",
    "AIza": r"AIza[\w-]{35}(?![\w+/-])",
    "k_live_": _starting("[sr]k_live_") + r"[A-Za-z0-9]{16,}",
    "k_test_": _starting("[sr]k_test_") + r"[A-Za-z0-9]{16,}",
    "sk-": _starting("sk-") + r"(?:(?:ant|proj|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{20,})",
    "npm_": r"npm_[A-Za-z0-9]{36}",
    "pypi-AgE": r"pypi-AgE[\w-]{40,}",
    "hf_": r"hf_[A-Za-z]{34}",
    ".eyJ": _starting("eyJ", r"\w-") + r"[\w-]{8,2000}+\.eyJ[\w-]{8,8000}+\.[\w-]*",
    "PRIVATE KEY": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?=[\s\S]{0,120}?[A-Za-z0-9+/]{40})"
    r"(?:[\w\s+/=\\:,.]|-(?!----)){20,20000}+"
    r"(?:-----END [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----)?",
}
_COMPILED = [(sign, re.compile(pattern, re.ASCII)) for sign, pattern in _SHAPES.items()]
_SHORTEST = 15


def without_tokens(text: str, mask: str) -> str:
    if len(text) >= _SHORTEST:
        for sign, shape in _COMPILED:
            if sign in text:
                text = shape.sub(mask, text)
    return text
