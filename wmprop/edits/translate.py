"""Has a model translate sentences into another language and back."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from wmprop.checks import InputError
from wmprop.edits.text.by_sentence import SentenceEdit, unless_copied

if TYPE_CHECKING:
    from wmprop.edits.text.writers import Writer


@dataclass(frozen=True)
class Translate(SentenceEdit):
    model: str = "google/flan-t5-base"
    language: str = "German"
    text_language: str = "English"

    def __post_init__(self) -> None:
        super().__post_init__()
        for language in (self.language, self.text_language):
            if not isinstance(language, str) or len(language) < 3:
                raise InputError(f"a language goes by its English name, such as German, not {language!r}")
        if self.language.lower() == self.text_language.lower():
            raise InputError(f"a round trip needs a language other than the text's own, {self.text_language}")

    def rewritten(self, writer: "Writer", sentences: list[str]) -> list[str]:
        """A sentence that comes back as it was counts as translated, unless it never left its language."""
        there = unless_copied(sentences, writer.write(f"Translate {self.text_language} to {self.language}:", sentences))
        return unless_copied(there, writer.write(f"Translate {self.language} to {self.text_language}:", there))
