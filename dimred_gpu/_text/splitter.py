"""From a document to its terms: words or characters, less stop words, in n-grams."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from .characters import Characters

Analyzer: TypeAlias = Callable[[str], Iterable[str]]


class Splitter(NamedTuple):
    """The options of `BagOfWords` that decide a document's terms, once they have been checked."""

    characters: Characters
    stop_words: frozenset[str]
    ngram_range: tuple[int, int]
    analyzer: str | Analyzer
    token_pattern: str | None
    tokenizer: Analyzer | None
    binary: bool
    """Whether a term counts only once in a document."""

    @property
    def has_kernel(self) -> bool:
        if self.analyzer == "word":
            return self.token_pattern is None and self.tokenizer is None and not callable(self.characters.strip_accents)
        return self.analyzer == "char"

    @property
    def terms_per_word(self) -> int:
        """About how many terms a word of text gives; n-grams alone count for one more, as they are longer."""
        shortest, longest = self.ngram_range
        return (longest - shortest + 1 + (shortest > 1)) * (4 if self.analyzer in ("char", "char_wb") else 1)

    def in_python(self) -> Analyzer:
        if callable(self.analyzer):
            return self.analyzer
        prepared, stop_words, (shortest, longest) = self.characters.prepared, self.stop_words, self.ngram_range
        if self.analyzer != "word":
            from sklearn.feature_extraction.text import CountVectorizer

            peer = CountVectorizer(analyzer=self.analyzer, preprocessor=prepared, ngram_range=self.ngram_range)
            return peer.build_analyzer()
        pattern = self.token_pattern
        words_of = self.tokenizer or (self.characters.words if pattern is None else re.compile(pattern).findall)

        def terms(text: str) -> list[str]:
            words = list(words_of(prepared(text)))
            if stop_words:
                words = [word for word in words if word not in stop_words]
            found = words.copy() if shortest == 1 else []
            for n in range(max(shortest, 2), min(longest, len(words)) + 1):
                found += map(" ".join, zip(*(words[first:] for first in range(n)), strict=False))
            return found

        return terms
