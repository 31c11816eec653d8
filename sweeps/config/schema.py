"""What all settings share: pydantic checks them, and its findings become one plain message."""

import difflib
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from wmprop.checks import InputError

Config = dict[str, Any]


def _no_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Number = Annotated[float, BeforeValidator(_no_bool)]
Whole = Annotated[int, BeforeValidator(_no_bool)]
Share = Annotated[Number, Field(ge=0, le=1)]
Count = Annotated[Whole, Field(ge=1, lt=2**63)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def read(cls, config: Any, name: str = "") -> Self:
        """`name` is where `config` stands in the whole, for messages."""
        try:
            return cls.model_validate(config)
        except ValidationError as error:
            raise InputError(_explain(error.errors()[-1], config, name, list(cls.model_fields))) from None


def _explain(finding: Any, config: Any, name: str, fields: list[str]) -> str:
    path = [name] if name else []
    for part in finding["loc"]:  # it also holds the names of unions' members, which are no keys
        if isinstance(config, dict) and (
            part in config or (finding["type"] == "missing" and part == finding["loc"][-1])
        ):
            path.append(str(part))
            config = config.get(part)
    key = ".".join(path)
    if finding["type"] == "extra_forbidden":
        return unknown_option(key, fields)
    if finding["type"] == "missing":
        return f"{key} needs a value"
    problem = finding["msg"].removeprefix("Input ").removeprefix("Value error, ").split(", unable")[0].split(", got")[0]
    return f"{key} {problem}, not {finding['input']!r}" if problem.startswith("should") else f"{key}: {problem}"


def unknown_option(key: str, known: Any) -> str:
    close = difflib.get_close_matches(key, known, 1, cutoff=0.75)
    return f"unknown option {key!r}" + (f"; did you mean {close[0]!r}?" if close else "")


def without(config: Config, *keys: str) -> Config:
    return {key: value for key, value in config.items() if key not in keys}


def flatten(config: Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
