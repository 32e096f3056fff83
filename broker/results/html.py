"""A web page as the text that a person would see on it."""

import re
from html.parser import HTMLParser

_TAG = re.compile(r"<(?:!doctype|!--|/?[a-z][a-z0-9]*[\s/>])", re.IGNORECASE)
_UNSEEN = frozenset({"script", "style", "template", "noscript", "iframe", "object", "svg"})
_VOID = frozenset(
    {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
)
_BLOCKS = frozenset(
    {
        *("address", "article", "blockquote", "br", "dd", "div", "dt", "footer", "form", "h1", "h2", "h3", "h4", "h5"),
        *("h6", "header", "hr", "li", "main", "nav", "ol", "p", "pre", "section", "table", "title", "tr", "ul"),
    }
)
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._hidden_by: str | None = None
        self._depth = 0
        self._preformatted = False
        self._link: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        if self._hidden_by:
            self._depth += tag == self._hidden_by
        elif tag not in _VOID and (
            tag in _UNSEEN or "hidden" in given or _HIDING_STYLE.search(given.get("style") or "")
        ):
            self._hidden_by, self._depth = tag, 1
        else:
            self.parts.append("\n" if tag in _BLOCKS else " " if tag in ("td", "th") else "")
            self._preformatted |= tag == "pre"
            if tag == "a" and (given.get("href") or "").startswith(("http://", "https://")):
                self._link = given["href"]

    def handle_endtag(self, tag: str) -> None:
        if self._hidden_by:
            self._depth -= tag == self._hidden_by
            self._hidden_by = self._hidden_by if self._depth else None
        elif tag == "a" and self._link:
            self.parts.append(f" ({self._link})")
            self._link = None
        elif tag in _BLOCKS:
            self.parts.append("\n")
            self._preformatted &= tag != "pre"

    def handle_data(self, data: str) -> None:
        if not self._hidden_by:
            self.parts.append(data if self._preformatted else re.sub(r"\s+", " ", data))


def page_text(text: str) -> str:
    if not _TAG.search(text):
        return text
    reader = _Reader()
    # The parser knows only a few kinds of `<![`, and raises on the others.
    reader.feed(text.replace("<![", "<!-["))
    reader.close()
    return "\n".join(line.rstrip() for line in "".join(reader.parts).split("\n") if line.strip()).strip()
