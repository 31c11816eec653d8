"""The sentences that the command and the page share."""

from decimal import Decimal

from wmprop.documents.results import TextEstimate


def percent(share: float) -> str:
    """A short passage in a book must not round to nothing."""
    return f"{Decimal(f'{100 * share:.1g}'):f}%" if 0 < share < 0.0095 else f"{share:.0%}"


def interval(bounds: tuple[float, float]) -> str:
    return f"{percent(bounds[0])} to {percent(bounds[1])}"


def share(result: TextEstimate) -> str:
    return "at least " * bool(result.past_limit) + percent(result.passage_share)


def headline(result: TextEstimate) -> str:
    if not result.found:
        return result.message
    what = "this text" if result.documents == 1 else "the text"
    return f"{share(result)} of {what} lies in watermarked passages ({interval(result.passage_interval)})"


def evidence(result: TextEstimate) -> str:
    p_value = "p < 1e-100" if result.p_value < 1e-100 else f"p = {result.p_value:.2g}"
    tokens = f"{result.scored_tokens:,} scored token{'s' * (result.scored_tokens != 1)}"
    if not result.found:
        return f"{tokens}, {p_value}"
    carry = "at least " * (result.status == "lower_bound") + percent(result.proportion)
    return f"{carry} of the {tokens} carry the watermark ({interval(result.interval)}), {p_value}"


def found_in(total: TextEstimate) -> str:
    return f"a watermark was found in {total.documents_found:,} of {total.documents:,} documents"


def reading(result: TextEstimate) -> str:
    return f"after undoing {', '.join(result.reading)}" if result.reading else "as given"


def excerpt(text: str, start: int, end: int) -> str:
    """The first and last words. A script without spaces is cut between any two characters."""
    words = " ".join(text[start:end].split())
    if len(words) < 80:
        return words
    head, tail = words[:42], words[-35:]
    return f"{head.rpartition(' ')[0] or head} ... {tail.partition(' ')[2] or tail}"
