"""Taking stack traces out of errors. They cost the model context, and tell it about a server's insides."""

import re

REMOVED = "[stack trace removed]"
_QUOTED = r"""(?:[^\\"'\n]|\\[^nr"])"""
_PLACE = r"""(?:[:(]\d|:line \d|<anonymous>|\)(?:\\[rn]|["']))"""
_FRAMES = (
    # Inside a quoted string, where a line break is a backslash and an n
    r"Traceback \(most recent call last\):(?:\\r)?(?:\\n  (?:[^\\\n]|\\[^n])*+)+",
    rf"""(?:(?:\\r)?\\n(?: {{2,}}+|\\t)at (?={_QUOTED}{{1,500}}?{_PLACE}){_QUOTED}++)+""",
    # Python, with exception groups
    r"(?:Exception Group )?Traceback \(most recent call last\):\r?(?:\n[ |]{2}.*)*",
    r'^[ \t|]*File "[^"\n]*", line \d+.*(?:\n {4}.*)*',
    r"^(?:During handling of the above exception|The above exception was the direct cause).*",
    # JavaScript, Java, .NET, and Rust's file lines
    r"^(?:\x1b\[\d+m)?[ \t]+at (?=.*(?::\d|\)(?:\r?$| ~?\[)|<anonymous>|:line \d))[^\s\d].*",
    r"^[ \t]+\.\.\. \d+ (?:more|common frames omitted).*",
    # Go
    r"^goroutine \d+ \[[^\]\n]*\]:\r?(?:\n\S.*\n\t.*)*",
    # Ruby, PHP, Rust
    r"^[ \t]*(?:from )?\S+\.rb:\d+:in [`'][^'\n]*'\r?$",
    r"^(?:Stack trace:\r?\n)?#\d+ (?:\S+\(\d+\): .*|\{main\}\r?$)",
    r"^stack backtrace:\r?(?:\n[ \t]+.*)*",
)
_FRAME = re.compile("|".join(f"(?:{pattern})" for pattern in _FRAMES), re.MULTILINE)
_RUN = re.compile(rf"{re.escape(REMOVED)}(?:\s*{re.escape(REMOVED)})+")


def without_stacks(text: str) -> str:
    return _RUN.sub(REMOVED, _FRAME.sub(REMOVED, text))
