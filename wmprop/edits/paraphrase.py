"""Has a model say sentences in other words."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from wmprop.edits.text.by_sentence import SentenceEdit, unless_copied

if TYPE_CHECKING:
    from wmprop.edits.text.writers import Writer

# Without them, a small chat model answers the sentence or sums it up.
EXAMPLES = (
    (
        "The museum closes early on Sundays, so plan your visit for the morning.",
        "Aim to come before noon, as the museum shuts its doors early on Sundays.",
    ),
    (
        "However, Anna soon noticed that the engine, which was 20 years old, used too much oil.",
        "But it was not long before Anna saw how much oil the 20-year-old motor was burning.",
    ),
    ("Why do leaves change color in the fall?", "What makes autumn foliage take on new hues?"),
    (
        "Regular exercise lowers the risk of heart disease and helps people sleep better.",
        "Those who work out often are less likely to develop heart trouble, and they rest more soundly.",
    ),
)


@dataclass(frozen=True)
class Paraphrase(SentenceEdit):
    model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    instruction: str = "Rewrite this sentence with different words, but the same meaning:"

    def rewritten(self, writer: "Writer", sentences: list[str]) -> list[str]:
        return unless_copied(sentences, writer.write(self.instruction, sentences, EXAMPLES))
