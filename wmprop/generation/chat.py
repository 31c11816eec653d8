"""From a conversation to a prompt, by the model's own template."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any, Self

import numpy as np

from wmprop import hub
from wmprop.checks import InputError

Chat = tuple[tuple[str, str], ...]
"""The role and text of each turn. The model answers the last."""

ROLES = {"human": "user", "gpt": "assistant", "model": "assistant"}  # as ShareGPT and Gemini name them
SURROGATE = re.compile("[\ud800-\udfff]")
# A template that tells the model today's date would give other prompts, and so other text, every day. This macro
# stands before it, in place of transformers' function, and always tells DAY.
FIXED_DAY = (
    "{% macro strftime_now(pattern) %}{% for part in pattern.split('%') %}"
    "{{ part if loop.first else wmprop_day.get(part[:1], '') ~ part[1:] }}{% endfor %}{% endmacro %}"
)
DAY = {code: date(2026, 1, 1).strftime(f"%{code}") for code in "aAbBdHmMSyY"}
# Templates pass over the variables that they do not know. Qwen and SmolLM3 read the first, Granite and DeepSeek the
# second: thoughts would use up the length, and no reader is shown them.
VARIABLES = {"enable_thinking": False, "thinking": False, "wmprop_day": DAY}


def as_chat(given: Any) -> Chat:
    """From an instruction or from messages. Answers at their end are left out, for the model to give its own."""
    if isinstance(given, str):
        given = [{"role": "user", "content": given}]
    if not isinstance(given, list | tuple) or not all(isinstance(turn, dict) for turn in given):
        raise InputError("a chat prompt is a string, or a list of messages with a `role` and `content` each")
    turns = [_turn(message) for message in given]
    while turns and turns[-1][0] == "assistant":
        turns.pop()
    if not any(role == "user" and text for role, text in turns):
        raise InputError("a chat prompt needs some text by the user, for the model to answer")
    return tuple(turns)


def _turn(message: dict[str, Any]) -> tuple[str, str]:
    role, content = str(message.get("role", message.get("from"))).lower(), message.get("content", message.get("value"))
    parts = content if isinstance(content, list) else [content]
    texts: list[Any] = [part.get("text") if isinstance(part, dict) else part for part in parts]
    if not all(isinstance(text, str) for text in texts):
        raise InputError("the `content` of a message must be text")
    if SURROGATE.search(text := "".join(texts)):
        raise InputError("a chat prompt is not valid Unicode: it holds half of a character")
    return ROLES.get(role, role), text.replace("\r\n", "\n").strip()


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        """From a tokenizer of transformers."""
        if not getattr(tokenizer, "chat_template", None):
            raise InputError("chat needs a tokenizer of transformers with a chat template; give it to load_model")
        self.tokenizer = tokenizer

    @classmethod
    def load(cls, model: str, revision: str | None = None) -> Self:
        hub.check_chat_template(model, revision)
        from transformers import AutoTokenizer

        return cls(AutoTokenizer.from_pretrained(model, revision=revision, trust_remote_code=False))

    def prompts(self, chats: Sequence[Chat]) -> list[np.ndarray]:
        """Each ends where the model's answer starts. A special token that a message spells out stays text."""
        encoded = self._apply(chats, add_generation_prompt=True, sanitize_control_tokens=True, return_dict=False)
        return [np.array(ids) for ids in encoded]

    @property
    def ends(self) -> tuple[int, ...]:
        """The tokenizer's end token and the special one that closes an answer, which some models' configs lack."""
        answer = "The answer"
        (text,) = self._apply([(("user", "Hello"), ("assistant", answer))], tokenize=False)
        closing = self.tokenizer.encode(text.rpartition(answer)[2].lstrip(), add_special_tokens=False)[:1]
        special = {id for id, token in self.tokenizer.added_tokens_decoder.items() if token.special}
        return tuple(sorted({self.tokenizer.eos_token_id, *special.intersection(closing)} - {None}))

    def _apply(self, chats: Sequence[Chat], **options: Any) -> Any:
        from jinja2 import TemplateError

        messages = [[{"role": role, "content": text} for role, text in chat] for chat in chats]
        template = FIXED_DAY + self.tokenizer.get_chat_template()
        try:
            return self.tokenizer.apply_chat_template(messages, chat_template=template, **options, **VARIABLES)
        except (TemplateError, ValueError) as error:
            raise InputError(f"the model's chat template refuses a prompt: {error}") from None
