"""What the fuzz tests share. FUZZ=50 runs fifty times as many examples."""

import copy
import os

from hypothesis import settings
from hypothesis import strategies as st

ODD_TEXT = (
    *(
        "",
        " ",
        "*",
        "[",
        "~",
        "~nobody/x",
        "..",
        "/",
        "a__b",
        "_",
        "\0",
        "a\0b",
        "\n",
        "a\nb",
        "\x1b[2J",
        "\x85",
        "é",
        "😀",
    ),
    *(
        "\u2028",
        "\ufeff",
        "²",
        "${",
        "${A}",
        "${A:-",
        "${A:-\0}",
        "${env:A}",
        "${input:a}",
        "$A",
        "#",
        ": ",
        "<<",
        "=",
        "!x",
    ),
    *("http://", "http://[", "http://localhost:x", "null", "true", "1", "1.0", "1e999", "nan", "(", "\\", "x" * 5000),
)
ODD_NUMBERS = (0, 1, -1, 0.5, -0.0, 2**31, 2**63, 2**64, 10**400, 1e308, 1e-320, float("inf"), float("nan"))
scalars = st.sampled_from([None, True, False]) | st.sampled_from(ODD_TEXT) | st.sampled_from(ODD_NUMBERS)


def examples(count):
    return settings(max_examples=count * int(os.environ.get("FUZZ", "1")))


def values(keys=ODD_TEXT, leaves=scalars):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(keys), inner, max_size=3),
        max_leaves=5,
    )


def places(value):
    """Every list or mapping inside a value, with each of its indexes or keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@st.composite
def mistaken(draw, sound, replacements, keys=ODD_TEXT):
    """A sound value with a few slips: a part replaced, dropped, moved under another key or put in a list."""
    value = copy.deepcopy(sound)
    for _ in range(draw(st.integers(1, 3))):
        if not (found := list(places(value))):
            break
        holder, key = found[draw(st.integers(0, 2**16)) % len(found)]
        match draw(st.sampled_from(["replace", "replace", "replace", "drop", "rename", "add", "wrap"])):
            case "drop":
                del holder[key]
            case "rename" if isinstance(holder, dict):
                holder[draw(st.sampled_from(keys))] = holder.pop(key)
            case "add" if isinstance(holder, dict):
                holder[draw(st.sampled_from(keys))] = copy.deepcopy(draw(replacements))
            case "wrap":
                holder[key] = [holder[key]]
            case _:
                holder[key] = copy.deepcopy(draw(replacements))
    return value


@st.composite
def mistyped(draw, sound, pieces):
    """Text or bytes with a few stretches replaced by these pieces."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, 2**16)) % (len(sound) + 1)
        sound = sound[:start] + draw(st.sampled_from(pieces)) + sound[start + draw(st.sampled_from([0, 0, 1, 5, 40])) :]
    return sound
