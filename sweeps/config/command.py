"""What a user asked for, on the command line or from Python."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wmprop.checks import InputError


def redact(text: str) -> str:
    """Without the passwords that addresses can hold. A database's user stays; a web address's may be a token."""
    text = re.sub(r"(://[^:/\s]*):\S*@", r"\1@", text)  # a database's password may hold a slash
    text = re.sub(r"(?i)(https?://)[^/\s]*@", r"\1", text)
    return re.sub(r"(?i)((?:password|pwd|token|secret)(?!\w*=(?:true|false)\b)\w*=)[^&;\s'\"]+", r"\1", text)


@dataclass(frozen=True)
class Command:
    overrides: list[str]
    multirun: bool = True
    config_dir: str | None = None
    config_path: str | None = None
    config_name: str | None = None
    objects: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By group and then by name, the plugins that were given as Python objects."""
    text: str = ""
    """As it was typed."""

    def __post_init__(self) -> None:
        for flag, folder in {"--config-dir": self.config_dir, "--config-path": self.config_path}.items():
            if folder is not None and not Path(folder).expanduser().is_dir():
                raise InputError(f"{flag} {folder} is not a folder")


def typed(program: str, arguments: list[str]) -> str:
    words = ["python", program] if program.endswith(".py") else [Path(program).name]
    return shlex.join([*words, *map(redact, arguments)])
