"""Where a cell's text comes from."""

from dataclasses import replace

from sweeps.config.cell import BinaryCorpus, Cell, FileCorpus, Role
from sweeps.stages.base import Text
from sweeps.stages.binary import plan_binary
from sweeps.stages.generate import plan_generation
from sweeps.stages.outside import plan_file
from sweeps.stages.planner import Planner
from sweeps.stages.tokenizer import plan_tokenizer


def plan_text(planner: Planner, cell: Cell, role: Role = "corpus") -> Text:
    """Before any edit."""
    match cell.corpus:
        case BinaryCorpus():
            return plan_binary(planner, cell, cell.corpus, role)
        case FileCorpus():
            return plan_file(planner, cell, cell.corpus).corpus
    epsilon = cell.epsilon if role == "corpus" and cell.mixing == "sampled" else 1.0
    text = plan_generation(planner, cell, role, epsilon)
    is_passage = bool(epsilon) if epsilon in (0, 1) and cell.mixing == "sampled" else None
    return replace(text, tokenizer=plan_tokenizer(planner, cell.model), is_passage=is_passage)
