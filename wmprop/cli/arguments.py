"""The options of the `wmprop` command. This module loads nothing heavy, so that --help is quick."""

import argparse
import re
from typing import Any, NoReturn

import wmprop


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Without the value that argparse quotes: it may be a key, typed in the wrong place."""
        super().error(re.sub(r"""(?s):? (['"]).*?\1(?= \(choose from|$)""", "", message, count=1))


def _command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    return add_watermark(parser)


def add_watermark(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    group = parser.add_argument_group("the watermark")
    group.add_argument("--key-file", metavar="FILE", help="holds the key, a whole number (default: $WMPROP_KEY)")
    group.add_argument("--method", help="gumbel (default), dual_key_gumbel, inverse, greenred or synthid")
    group.add_argument("--context-width", type=int, metavar="N", help="tokens that seed each draw (default: 4)")
    group.add_argument("--option", action="append", default=[], metavar="NAME=NUMBER", help="of the method: gamma=0.25")
    group.add_argument("--config", metavar="FILE", help="instead of the above, the JSON that the engine took")
    group.add_argument(
        "--engine", choices=["vllm", "sglang", "transformers"], help="what wrote the text (default: all that fit)"
    )
    group.add_argument("--device", choices=["cpu", "cuda"], help="what it ran on (default: all that fit)")
    group.add_argument("--gpu-threads", type=int, metavar="N", help="for transformers' SynthID on a small GPU")
    return parser


def _add_documents(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help=f"{meaning}: text, Word, PDF, HTML, JSON, CSV or Parquet; folders; or -",
    )
    parser.add_argument(
        "--tokenizer", metavar="NAME", help="the generating model's hub name or folder (default: --model)"
    )
    parser.add_argument("--column", default="text", help="the field that holds the text (default: text)")
    parser.add_argument("--stdin-format", choices=["text", "jsonl", "csv"], default="text")


def _add_generation(parser: argparse.ArgumentParser, count: int) -> None:
    group = parser.add_argument_group("generation")
    group.add_argument("--prompt", action="append", metavar="TEXT", help="may be repeated")
    group.add_argument("--prompts", metavar="FILE", help="one to a line, or JSON Lines or CSV with a text column")
    group.add_argument("--count", type=int, default=count, help=f"documents, if no prompt is given ({count})")
    group.add_argument("--chat", action="store_true", help="answer as a chat model; --prompts may hold `messages`")
    group.add_argument(
        "--task", choices=["all", "essay", "question", "code"], help="chat, on built-in instructions of this kind"
    )
    group.add_argument("--length", type=int, default=256, help="tokens in each document; with --chat, the most (256)")
    group.add_argument("--temperature", type=float, default=1.0)
    group.add_argument("--top-k", type=int, default=0)
    group.add_argument("--top-p", type=float, default=1.0)
    group.add_argument("--seed", type=int, default=0)


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="wmprop", description=wmprop.__doc__)
    parser.add_argument("--version", action="version", version=wmprop.__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    estimate = _command(commands, "estimate", "Estimate the watermarked share of documents, and find the passages.")
    _add_documents(estimate, "the documents")
    estimate.add_argument(
        "--reference", action="append", metavar="FILE", help="from `wmprop calibrate`; may be repeated"
    )
    estimate.add_argument("--model", metavar="NAME", help="replay the generating model, for a sharper estimate")
    estimate.add_argument("--proxy", metavar="MODEL", help="any small causal model, to say where to expect evidence")
    estimate.add_argument("--json", action="store_true", help="write one JSON object for each document")
    estimate.add_argument("--html", metavar="OUT", help="write a page with the passages marked")
    estimate.add_argument("--workers", type=int, metavar="N", help="processes for many texts (default: one a core)")
    group = estimate.add_argument_group("scores from another detector, instead of a key and a tokenizer")
    group.add_argument("--scores", metavar="FIELD", help="the field that holds a score for each token")
    group.add_argument(
        "--score-type",
        choices=["uniform", "exponential", "binary"],
        help="how they fall without a watermark (default: uniform); binary needs --option gamma=SHARE",
    )
    group.add_argument(
        "--offsets", metavar="FIELD", default="offsets", help="each token's characters, if given (default: offsets)"
    )

    calibrate = _command(commands, "calibrate", "Make a reference, from a model or from wholly watermarked texts.")
    _add_documents(calibrate, "watermarked texts")
    calibrate.add_argument("--model", metavar="NAME", help="generate the texts with this model")
    calibrate.add_argument("-o", "--out", "--output", required=True, metavar="FILE")
    _add_generation(calibrate, 64)

    generate = _command(commands, "generate", "Write watermarked text: one document as it is, several as JSON Lines.")
    generate.add_argument("--model", metavar="NAME", required=True, help="a hub name or folder")
    generate.add_argument("--epsilon", type=float, default=1.0, help="the chance that a token is watermarked (1)")
    generate.add_argument("--json", action="store_true", help="write JSON Lines for one document too")
    _add_generation(generate, 1)
    return parser
