"""Built-in instructions for chat models: each task's subjects, one to a line of its file, in each of its forms."""

from pathlib import Path

import numpy as np

from wmprop import seeds
from wmprop.checks import choice

FORMS = {
    "essay": (
        "Write an essay on {}.",
        "Write a short magazine article about {}.",
        "I need a blog post about {}. Please write it in a friendly tone.",
        "Discuss {} in a few paragraphs, with examples.",
        "Write a speech for a school assembly about {}.",
        "Draft an opinion column for a local newspaper on {}.",
        "Write the opening section of a student paper on {}.",
        "Could you write a thoughtful piece about {} for a general reader?",
    ),
    "question": (
        "{}",
        "{} Please explain in detail.",
        "{} Answer as you would for a curious twelve-year-old.",
        "A friend asked me this, and I had no good answer. {}",
        "{} Take me through it step by step.",
        "{} Give an example in your answer.",
        "I know nothing about the subject, so start from the basics. {}",
        "{} And what do people often get wrong about it?",
    ),
    "code": (
        "Write a Python function that {}.",
        "Write a JavaScript function that {}, and explain how it works.",
        "I need a Java method that {}. Please add comments.",
        "Show me a C++ program that {}.",
        "Write a function in Go that {}, with an example of its use.",
        "How would I write a Rust function that {}?",
        "Write Python code that {}, and a few unit tests for it.",
        "I am learning C#. Can you write a method that {} and walk me through it?",
    ),
}
TASKS = ("all", *FORMS)


def instructions(task: str = "all", seed: int = 0) -> list[str]:
    """All of a task, in an order that the seed decides. The tasks of "all" take turns.

    No subject comes again before all have come: under one key, like answers share their watermarked phrases.
    """
    if choice("task", task, TASKS) == "all":
        return [one for turn in zip(*(instructions(name, seed) for name in FORMS), strict=True) for one in turn]
    forms, rng = FORMS[task], np.random.default_rng(seeds.derive(seed, f"{task} instructions"))
    subjects = rng.permutation(Path(__file__).with_name(f"{task}.txt").read_text("utf-8").splitlines())
    return [
        forms[(lap + place) % len(forms)].format(subject)
        for lap in range(len(forms))
        for place, subject in enumerate(subjects)
    ]
