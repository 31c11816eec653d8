"""The settings under `prompts`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sweeps.config.schema import Count, Settings

MAX_PROMPT_TOKENS = 100_000
PromptLength = Annotated[Count, Field(ge=2, le=MAX_PROMPT_TOKENS)]


class SampledPrompts(Settings):
    source: Literal["sampled"] = "sampled"
    length: PromptLength = 24


class FilePrompts(Settings):
    source: Literal["file"]
    path: str
    column: str = "text"
    length: PromptLength = 50

    @property
    def origin(self) -> str:
        return self.path


class HubPrompts(Settings):
    source: Literal["hub"]
    dataset: str
    subset: str | None = None
    split: str = "train"
    column: str = "text"
    length: PromptLength = 50

    @property
    def origin(self) -> str:
        return self.dataset


class ChatPrompts(Settings):
    source: Literal["chat"]
    task: Literal["all", "essay", "question", "code"] = "all"
    path: str | None = None
    column: str = "text"

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.path is not None and self.task != "all":
            raise ValueError("prompts.task picks built-in instructions, so it cannot go with prompts.path")
        return self

    @property
    def origin(self) -> str:
        return self.path or f"prompts.task={self.task}"


Prompts = Annotated[SampledPrompts | FilePrompts | HubPrompts | ChatPrompts, Field(discriminator="source")]
