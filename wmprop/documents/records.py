"""One document of a user's file, and how it is found among the fields of a row or an object."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

MAX_CHARACTERS = 10_000_000
EMPTY = "it is empty"
MODEL_ROLES = ("assistant", "model", "gpt")
TWICE = object()  # the value of a field whose name stands twice


class UnreadableError(Exception):
    """The message continues "this cannot be read because"."""


@dataclass(frozen=True)
class Columns:
    """The names of the fields to read, in any letter case."""

    text: str = "text"
    scores: str | None = None
    offsets: str = "offsets"
    keeps_turns: bool = False
    """Whether a chat gives its turns as they stand, for a model to answer, rather than the text of its answers."""

    @property
    def required(self) -> str:
        return self.scores or self.text

    def wanted(self, name: str) -> bool:
        names = [self.text, "id", *([self.scores, self.offsets] if self.scores else ["messages"])]
        return any(same_name(name, one) for one in names)


@dataclass(frozen=True)
class Record:
    source: str
    text: str = ""
    id: Any = None
    error: str | None = None
    extracted: bool = False
    """Whether the text was put together here, so that offsets mean nothing without it."""
    sha256: str | None = None
    """Of the file. A stream of records has none."""
    text_sha256: str | None = None
    """Of the text, in UTF-8."""
    scores: Any = None
    offsets: Any = None
    turns: Any = None

    @property
    def name(self) -> str:
        return self.source if self.id is None else f"{self.source} (id {str(self.id)[:80]})"


def checked(source: str, text: str, *, extracted: bool = False) -> Record:
    if error := fault_of(text):
        return Record(source, error=error)
    return Record(source, text, extracted=extracted, text_sha256=hashlib.sha256(text.encode()).hexdigest())


def fault_of(text: str) -> str | None:
    if len(text) > MAX_CHARACTERS:
        return too_long()
    return not_text(text) or (None if text.removeprefix("\ufeff").strip() else EMPTY)


def too_long() -> str:
    return f"it is longer than the limit of {MAX_CHARACTERS:,} characters"


def not_text(text: str) -> str | None:
    try:
        if b"\0" not in text.encode():
            return None
    except UnicodeEncodeError:
        pass
    return "it is binary, or text in another encoding; save it as UTF-8 text"


def same_name(name: str, wanted: str) -> bool:
    return name.strip().lower() == wanted.lower()


def fields_of(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Like `dict`, but the last of two fields with one name does not win silently."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        fields[name] = TWICE if name in fields else value
    return fields


def from_fields(source: str, fields: Any, columns: Columns) -> Record:
    if isinstance(fields, str) and not columns.scores:
        return checked(source, fields)
    if not isinstance(fields, dict):
        fields = {"messages": fields} if is_chat(fields) else {}
    try:
        record = _with_scores(source, fields, columns) if columns.scores else _with_text(source, fields, columns)
    except UnreadableError as error:
        record = Record(source, error=str(error))
    id = next((value for name, value in fields.items() if same_name(name, "id") and value is not TWICE), None)
    return record if id is None else replace(record, id=id if isinstance(id, str | int) else _as_json(id))


def _as_json(value: Any) -> Any:
    """A NaN, a date or bytes would not be valid in the output."""
    return json.loads(json.dumps(value, default=str), parse_constant=lambda _: None)


def _field(fields: dict[str, Any], wanted: str) -> Any:
    found = [fields[wanted]] if wanted in fields else [fields[name] for name in fields if same_name(name, wanted)]
    if len(found) > 1 or any(value is TWICE for value in found):
        raise UnreadableError(f"it is ambiguous: more than one field is named {wanted!r}; rename one")
    return found[0] if found else None


def _with_text(source: str, fields: dict[str, Any], columns: Columns) -> Record:
    column = columns.text
    if isinstance(text := _field(fields, column), str):
        return checked(source, text)
    if is_chat(turns := text or _field(fields, "messages")):
        return Record(source, turns=turns) if columns.keeps_turns else checked(source, _answers(turns), extracted=True)
    if any(same_name(name, column) for name in fields):
        raise UnreadableError(EMPTY if text is None else f"its {column!r} is not text but {type(text).__name__}")
    raise UnreadableError(f"it has no text under {column!r} (--column); it has {list(fields)[:20]}")


def _with_scores(source: str, fields: dict[str, Any], columns: Columns) -> Record:
    scores, text = _field(fields, columns.required), _field(fields, columns.text)
    if scores is None:
        raise UnreadableError(f"it has no scores under {columns.scores!r}; it has {list(fields)[:20]}")
    record = checked(source, text) if isinstance(text, str) and text else Record(source)
    return replace(record, scores=scores, offsets=_field(fields, columns.offsets) or None)


def is_chat(turns: Any) -> bool:
    return (
        isinstance(turns, list)
        and bool(turns)
        and all(isinstance(turn, dict) and ("role" in turn or {"from", "value"} <= turn.keys()) for turn in turns)
    )


def _answers(turns: list[dict[str, Any]]) -> str:
    """The model's turns, with a blank line between them. A turn is text, or parts of which some are text."""
    answers = []
    for turn in turns:
        if str(turn.get("role", turn.get("from"))).lower() in MODEL_ROLES:
            content = turn.get("content", turn.get("value"))
            parts = content if isinstance(content, list) else [content]
            texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
            answers.append("".join(text for text in texts if isinstance(text, str)))
    if not any(answers):
        raise UnreadableError("its messages hold no text by the assistant")
    return "\n\n".join(filter(None, answers))
