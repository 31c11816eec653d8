"""What a synonym must satisfy in English, beyond a model's liking."""

import re

from rapidfuzz.distance import Levenshtein

from wmprop.edits.text.prose import Span

# Words of grammar, number, order and time. What fits in their place nearly always means something else.
CLOSED = frozenset(
    """
    the this that these those each every all both any some none another other others such own same either neither
    you your yours she her hers him his its our ours they them their theirs mine who whom whose which what whatever
    myself yourself himself herself itself ourselves themselves someone anyone everyone something anything everything
    nothing are was were been being has have had having does did done doing can cannot could may might must shall should
    will would and but nor not for yet because since unless until while whether although though than then when where why
    how here there about above across after against along among around before behind below beneath beside between beyond
    down during from inside into like near off onto out outside over per through throughout toward towards under upon
    via with within without also too only even just ever never always again more most less least few fewer much yes
    zero one two three four five six seven eight nine ten eleven twelve twenty thirty forty fifty hundred hundreds
    thousand thousands million millions billion billions half first second third fourth fifth last next
    today tomorrow yesterday tonight morning afternoon evening night seconds minute minutes hour hours day days week
    weeks month months year years decade decades century centuries daily weekly monthly spring summer autumn winter
    north south east west northern southern eastern western left right
    red green blue yellow black white brown orange purple pink man men woman women boy boys girl girls male female
    mother father son daughter brother sister wife husband
    """.split()  # noqa: SIM905
)
NEGATING = ("un", "in", "im", "il", "ir", "dis", "non", "mis", "de")
ENDINGS = re.compile(r"(ing|ed|ly|est|(?<![sui])s)$")


def is_content_word(word: str) -> bool:
    """One with a capital may be a name."""
    return bool(re.fullmatch("[a-z]{3,}", word)) and word not in CLOSED


def stands_free(sentence: str, word: Span) -> bool:
    """Not so in a compound, nor at the end of a text that was cut off, perhaps within that word."""
    return sentence[word.start - 1 : word.start] == " " and sentence[word.end : word.end + 1] not in ("-", "")


def can_replace(sentence: str, span: Span, other: str) -> bool:
    word, before = span.of(sentence), sentence[: span.start].lower().split()
    if before[-1:] in (["a"], ["an"]) and (other[0] in "aeiou") != (before[-1] == "an"):
        return False
    is_repeated = re.search(rf"\b{other}\b", sentence, re.IGNORECASE)
    return _ending(word) == _ending(other) and not is_repeated and not _are_kin(word, other)


def _ending(word: str) -> str:
    return found[0] if (found := ENDINGS.search(word)) else ""


def _are_kin(word: str, other: str) -> bool:
    """Forms of one word (run and runner, make and made), a word and its piece, or a word and its negation."""
    stem = 3 if min(len(word), len(other)) <= 5 else 5
    is_irregular_form = word[0] == other[0] and Levenshtein.distance(word, other) <= 2
    return word[:stem] == other[:stem] or is_irregular_form or bool(_unprefixed(word) & _unprefixed(other))


def _unprefixed(word: str) -> set[str]:
    return {word, *(word.removeprefix(prefix) for prefix in NEGATING)}
