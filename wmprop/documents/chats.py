"""A user's file of prompts for a chat model."""

from collections.abc import Iterator
from pathlib import Path

from wmprop.checks import InputError
from wmprop.documents.files import read_records
from wmprop.documents.records import EMPTY, Columns
from wmprop.generation.chat import Chat, as_chat


def read_chats(path: Path, column: str = "text") -> Iterator[Chat]:
    """Each record is `messages` or an instruction. Empty ones are passed over, and any other fault stops the work."""
    for record in read_records(path, Columns(column, keeps_turns=True), by_line=True):
        if record.error not in (None, EMPTY):
            raise InputError(f"cannot read {record.source}: {record.error}")
        if record.error is None:
            try:
                yield as_chat(record.turns or record.text.removeprefix("\ufeff"))
            except InputError as error:
                raise InputError(f"cannot read {record.source}: {error}") from None
