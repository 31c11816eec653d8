"""Slips of a typist on a QWERTY keyboard, one in each chosen word."""

from dataclasses import dataclass

import numpy as np

from wmprop.edits.base import Edit, count_of
from wmprop.edits.text import prose

ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
# Each row stands half a key to the right of the one above.
PLACES = {key: (row, column + row / 2) for row, keys in enumerate(ROWS) for column, key in enumerate(keys)}
NEIGHBOURS = {
    key: [other for other, (y, x) in PLACES.items() if other != key and abs(y - row) <= 1 and abs(x - column) <= 1]
    for key, (row, column) in PLACES.items()
}


@dataclass(frozen=True)
class Typo(Edit):
    def rewrite(self, text: str, rate: float, rng: np.random.Generator) -> str:
        words = prose.words(text)
        chosen = (words[index] for index in rng.choice(len(words), count_of(rate, len(words), rng), replace=False))
        return prose.changed(text, [prose.Change(word, _mistyped(word.of(text), rng)) for word in chosen])


def _mistyped(word: str, rng: np.random.Generator) -> str:
    """A letter is doubled, left out, swapped with the next, or replaced or joined by a neighbouring key."""
    place = int(rng.integers(len(word) > 2, len(word)))  # typists seldom miss a word's first letter
    before, letter, after = word[:place], word[place], word[place + 1 :]
    slips = [letter + letter + after]
    if len(word) > 1:
        slips.append(after)
    if after and after[0] != letter:
        slips.append(after[0] + letter + after[1:])
    if keys := NEIGHBOURS.get(letter.lower()):
        key = keys[rng.integers(len(keys))]
        key = key.upper() if letter.isupper() else key
        slips += [key + after, letter + key + after]
    return before + slips[rng.integers(len(slips))]
