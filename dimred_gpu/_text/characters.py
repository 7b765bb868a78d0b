"""What a word is: the rules for characters, from which both the plain and the compiled route take theirs.

A model records the number of its rules, and keeps them for ever.

1. `CountVectorizer`'s: a word is two or more letters, digits or underscores.
2. Text is composed (NFC), and combining marks belong to the word before them. In scripts that are written without
   spaces, the words are the overlapping pairs of characters, or a character that stands alone.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from .documents import code_points

LATEST_RULES = 2
PLAIN_PATTERN = r"(?u)\b\w\w+\b"
"""`CountVectorizer`'s default. As a `token_pattern`, it asks for the first rules."""

_UNSPACED_SCRIPTS = (
    "\u0e00-\u0eff"  # Thai, Lao
    "\u1000-\u109f\ua9e0-\ua9ff\uaa60-\uaa7f"  # Myanmar
    "\u1780-\u17ff"  # Khmer
    "\u1950-\u19df\u1a20-\u1aaf\uaa80-\uaadf"  # Tai
    "\u1b00-\u1b7f\ua980-\ua9df"  # Balinese, Javanese
    "\u3005-\u303c\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
    "\u3040-\u30ff\u31f0-\u31ff\uff66-\uff9f\U0001aff0-\U0001b16f"  # kana
    "\u3100-\u312f\u31a0-\u31bf\ua000-\ua48f"  # Bopomofo, Yi
)
_UNSPACED = rf"(?![\W\d])[{_UNSPACED_SCRIPTS}]"
_VARIATION_SELECTORS = range(0xFE00, 0xFE10)  # marks in name only: they follow emoji
_PAST_MARKS = 0x20000  # later planes hold only ideographs, which have no case, and no marks
_PAST_WORDS = 0x40000
_plain_words = re.compile(r"\w\w+").findall


class Characters(NamedTuple):
    """How characters are changed and grouped into words."""

    rules: int
    lowercase: bool
    strip_accents: str | Callable[[str], str] | None

    def prepared(self, text: str) -> str:
        if self.lowercase:
            text = text.lower()
        if self.rules >= 2:
            text = unicodedata.normalize("NFC", text)
        strip = self.strip_accents
        return text if strip is None else (strip if callable(strip) else _stripper(strip))(text)

    def words(self, prepared: str) -> list[str]:
        if self.rules == 1 or prepared.isascii() or not _patterns().unusual.search(prepared):
            return _plain_words(prepared)
        return _patterns().word.findall(prepared)


@cache
def _stripper(name: str) -> Callable[[str], str]:
    from sklearn.feature_extraction.text import strip_accents_ascii, strip_accents_unicode

    return strip_accents_ascii if name == "ascii" else strip_accents_unicode


class _Patterns(NamedTuple):
    unusual: re.Pattern[str]
    word: re.Pattern[str]


def any_script_pattern() -> str:
    """A `token_pattern` that finds the words of the second rules."""
    return _patterns().word.pattern


@cache
def _patterns() -> _Patterns:
    marks = _marks()
    edges = np.flatnonzero(np.diff(marks) != 1)
    ranges = [f"{first:c}-{last:c}" for first, last in zip(marks[[0, *edges + 1]], marks[[*edges, -1]], strict=True)]
    mark, letter = f"[{''.join(ranges)}]", rf"(?:[^\W{_UNSPACED_SCRIPTS}]|\d)"
    # `re` tries ranges past U+FFFF one by one, so the quick test takes them all as one.
    common_marks = "".join(span for span in ranges if span < "\uffff")
    word, character = f"{letter}(?:{letter}|{mark})+", f"{_UNSPACED}{mark}*+"
    return _Patterns(
        unusual=re.compile(f"[{common_marks}{_UNSPACED_SCRIPTS}\U00010000-\U0001efff]"),
        # A pair is captured by looking ahead. Only its first half is passed, unless the run ends with it.
        word=re.compile(f"(?=({word}|(?:{character}){{1,2}}))(?:{word}|{character}(?:{character}(?!{_UNSPACED}))?)"),
    )


@cache
def _marks() -> np.ndarray:
    categories = map(unicodedata.category, _text_of(np.arange(_PAST_MARKS)))
    marks = [code for code, category in enumerate(categories) if category in ("Mn", "Mc")]
    return np.setdiff1d(marks, _VARIATION_SELECTORS)


@cache
def kernel_tables(characters: Characters, is_ascii: bool) -> tuple[np.ndarray, np.ndarray]:
    """These rules as `split_words` takes them: a table for raw text, and one for text that has been prepared."""
    from .._backend.cpu.word_kernels import GAP, LETTER, MARK, UNREADY, UNSPACED

    codes = np.arange((0x80 if is_ascii else _PAST_WORDS) + 1)
    text, kinds = _text_of(codes), np.full(len(codes), GAP, np.uint64)
    for pattern, kind in [(r"\w+", LETTER), (f"(?:{_UNSPACED})+", UNSPACED)][: characters.rules]:
        for run in re.finditer(pattern, text):
            kinds[slice(*run.span())] = kind
    if characters.rules >= 2 and not is_ascii:
        kinds[_marks()] = MARK
    sizes = 1 + np.searchsorted([0x80, 0x800, 0x10000], codes, side="right")
    utf8 = text.encode(errors="surrogatepass") + bytes(3)
    spellings = np.ndarray(len(utf8) - 3, "<u4", utf8, strides=(1,))[np.cumsum(sizes) - sizes]
    for_prepared = spellings | sizes.astype(np.uint64) * (kinds != GAP) << np.uint64(32) | kinds << np.uint64(40)

    codes = codes[: _PAST_MARKS + 1]
    results, is_single = _each_changed(characters.prepared, codes)
    is_bound = np.zeros(len(kinds), bool) if is_ascii else _depends_on_neighbours()
    is_ready = is_single & ~is_bound[codes] & ~is_bound[results]
    is_ready[-1] = False
    return np.where(is_ready, for_prepared[results], np.uint64(UNREADY << 40)), for_prepared


def _depends_on_neighbours() -> np.ndarray:
    """A mask of the code points that may be reordered, be composed with the one before, or be a final sigma."""
    parts = code_points(unicodedata.normalize("NFD", _apart(np.arange(1, _PAST_MARKS))))
    is_first = np.append(True, parts[:-1] == 0)
    is_bound = np.zeros(_PAST_WORDS + 1, bool)
    is_bound[parts[~is_first & (parts != 0)]] = is_bound[_marks()] = True
    is_bound[1:_PAST_MARKS] |= is_bound[parts[is_first]]
    is_bound[ord("Σ")] = True
    return is_bound


def _each_changed(change: Callable[[str], str], codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What code points 0, 1, ... each become when alone, and a mask of those that become a single one."""
    changed = code_points(change(_apart(codes[1:])))
    ends = np.flatnonzero(changed == 0)
    return np.append(0, changed[ends - 1]), np.append(True, np.diff(ends, prepend=-1) == 2)


def _apart(codes: np.ndarray) -> str:
    """The characters, each followed by a null."""
    return _text_of(np.column_stack([codes, np.zeros_like(codes)]))


def _text_of(codes: np.ndarray) -> str:
    return codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
