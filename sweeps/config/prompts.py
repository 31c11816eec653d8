"""The settings under `prompts`."""

from typing import Annotated, Literal

from pydantic import Field

from sweeps.config.schema import Count, Settings

PromptLength = Annotated[Count, Field(ge=2)]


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


Prompts = Annotated[SampledPrompts | FilePrompts | HubPrompts, Field(discriminator="source")]
