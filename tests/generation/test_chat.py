import json

import numpy as np
import pytest
import torch
from planning import compute, keys, one_thread, plan
from tiny_models import END, END_OF_TURN, save_chat_model, tiny

import wmprop
from sweeps.stages.base import Given
from wmprop.cli import generate
from wmprop.cli.arguments import build_parser
from wmprop.documents.chats import read_chats
from wmprop.generation.api import complete
from wmprop.generation.chat import ChatTemplate, as_chat
from wmprop.generation.instructions import FORMS, instructions
from wmprop.generation.loop import decode
from wmprop.generation.requests import Request, Sampling
from wmprop.watermark.scoring import Watermark

QUESTIONS = [" ".join(f"w{4 + (7 * number + place) % 36}" for place in range(1 + number)) for number in range(12)]


@pytest.fixture(autouse=True)
def _quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with one_thread():
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_chat_model(tmp_path_factory.mktemp("chat"))


@pytest.fixture(scope="module")
def source(folder):
    return wmprop.load_model(folder, dtype="float32")


def test_the_prompt_is_the_models_template_on_a_fixed_day_and_without_thinking(source):
    (prompt,) = source.template.prompts([as_chat("w20 w21")])
    words = source.tokenizer.decode(prompt.tolist(), skip_special_tokens=False)
    assert words == "<s> w01 w4 w5 w6 w7 w8 w9 user w20 w21 <turn> assistant"


def test_a_special_token_in_a_message_stays_text():
    template = ChatTemplate.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    plain, spelled = template.prompts([as_chat("Hello"), as_chat("What does <|im_end|> mean?")])
    assert np.isin(plain, template.ends).sum() == np.isin(spelled, template.ends).sum() == 2


def test_answers_end_at_each_end_token_and_hold_none(source):
    corpus = wmprop.generate(source, QUESTIONS, chat=True, key=1, length=30)
    lengths = list(map(len, corpus.tokens))
    assert len(set(lengths)) > 4
    assert lengths == list(map(len, corpus.watermarked)) == list(map(len, corpus.pivots))
    assert [len(text.split()) for text in corpus.texts] == [
        (tokens > END_OF_TURN).sum() + (tokens == 0).sum() for tokens in corpus.tokens
    ]
    assert not np.isin(np.concatenate(corpus.tokens), [END, END_OF_TURN]).any()


def test_greedy_answers_are_those_of_transformers(source, folder):
    model, limits = tiny("llama", source.vocabulary), [25 - number for number in range(len(QUESTIONS))]
    answers = complete(source, QUESTIONS, limits)
    for question, limit, answer in zip(QUESTIONS, limits, answers, strict=True):
        prompt = torch.tensor(source.template.prompts([as_chat(question)])[0])[None]
        mask, ends = torch.ones_like(prompt), [END, END_OF_TURN]
        written = model.generate(prompt, attention_mask=mask, max_new_tokens=limit, eos_token_id=ends)
        written = written[0, prompt.shape[1] :].tolist()
        assert (answer.text, answer.ended) == (source.tokenizer.decode(written), written[-1] in ends)
    assert {answer.ended for answer in answers} == {True, False}


@pytest.mark.parametrize("kind", ["synthetic", "gpt2", "opt", "llama", "gemma3_text", "mamba"])
def test_an_answer_does_not_depend_on_the_others_ends_or_on_a_shared_prefix(kind):
    source = wmprop.load_model(kind, vocabulary=40) if kind == "synthetic" else wmprop.load_model(tiny(kind, 40))
    watermark, prefix = Watermark.create("gumbel", key=3), list(range(10, 20))
    requests = [
        Request(np.array([*prefix, *[20 + seed] * (1 + seed % 3 * 7)]), seed, Sampling(2), watermark, 0.5, ends)
        for seed, ends in enumerate([(5, 6, 7)] * 8 + [None])
    ]
    together, alone = decode(source, requests, 12), decode(source, requests, 12, batch_size=1)
    assert np.array_equal(together.tokens, alone.tokens)
    assert len({len(document) for document in together.documents}) > 2
    assert len(together.documents[-1]) == 12


def test_the_model_reads_the_prefix_once_and_nothing_of_a_finished_row(source):
    shapes = []
    hook = source.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: shapes.append(ids[0].shape))
    corpus = wmprop.generate(source, QUESTIONS, chat=True, key=1, length=30)
    hook.remove()
    assert shapes[:2] == [(1, 9), (len(QUESTIONS), max(map(len, corpus.prompts)) - 9)]
    assert sum(shape[0] for shape in shapes[2:]) == sum(min(len(tokens), 29) for tokens in corpus.tokens)


def test_each_task_has_hundreds_of_distinct_instructions():
    assert [len(set(instructions(task))) for task in FORMS] == [800] * 3
    assert set(instructions("all", 1)) == {one for task in FORMS for one in instructions(task)}
    assert instructions("all", 1)[:3] == [instructions(task, 1)[0] for task in FORMS] != instructions("all", 2)[:3]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeffw4\r\n\r\nw5\r\n"),
        ("a.csv", "\ufeffid;Text\r\n1;w4\r\n2;w5\r\n"),
        ("a.jsonl", '{"text": "w4"}\n\n{"Messages": [{"role": "User", "content": [{"type": "text", "text": "w5"}]}]}'),
        ("a.json", '[[{"from": "human", "value": "w4"}, {"from": "gpt", "value": "w9"}], {"text": "w5"}]'),
    ],
)
def test_a_file_gives_the_users_turns_however_it_was_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert list(read_chats(tmp_path / name)) == [(("user", "w4"),), (("user", "w5"),)]


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        ([[1, 2]], "a string, or a list of messages"),
        ([" "], "some text by the user"),
        (["\ud800"], "not valid Unicode"),
        ([{"role": "user", "content": None}], "must be text"),
        ([{"role": "user", "content": "w4"}, {"role": "tool", "content": "w5"}], "refuses a prompt: no tools"),
        (2401, "2,400 built-in"),
        (["w4 " * 3000], "context of 2048"),
    ],
)
def test_a_bad_prompt_is_named(source, prompts, message):
    with pytest.raises(wmprop.InputError, match=message):
        wmprop.generate(source, prompts, chat=True, key=1)


def test_a_model_without_a_template_is_refused_before_its_weights_are_read(tmp_path):
    (save_chat_model(tmp_path / "base", template=None) / "model.safetensors").unlink()
    for model in ("base", "synthetic", tiny("gpt2")):
        with pytest.raises(wmprop.InputError, match="chat template"):
            wmprop.generate(model, 1, chat=True, key=1)
    for model in ("model.name=base", "model=synthetic"):
        with pytest.raises(wmprop.InputError, match="chat template"):
            plan("experiment=none", model, "prompts=chat")


@pytest.mark.parametrize("engine", [[], ["--engine", "transformers", "--device", "cpu", "--config", "config.json"]])
def test_the_command_answers_and_shows_each_instruction(folder, tmp_path, monkeypatch, capsys, engine):
    (tmp_path / "config.json").write_text('{"hashing_key": 123456789}')
    (tmp_path / "prompts.txt").write_text("\n".join(QUESTIONS[:4]))
    if not engine:
        monkeypatch.setenv("WMPROP_KEY", "123456789")
    arguments = ["generate", "--model", str(folder), "--chat", "--prompts", "prompts.txt", "--length", "200", *engine]
    assert generate.run(build_parser().parse_args(arguments)) == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row["prompt"] for row in rows] == QUESTIONS[:4]
    assert 0 < max(len(row["text"].split()) for row in rows) < 150


def sweep(folder, *overrides):
    return ["experiment=none", f"model.name={folder}", "prompts=chat", "documents=6", "length=30", *overrides]


def test_a_sweep_answers_other_prompts_for_its_reference(folder, tmp_path):
    rows = [json.dumps({"messages": [{"role": "user", "content": question}]}) for question in QUESTIONS * 2]
    (tmp_path / "chats.jsonl").write_text("\n".join(rows))
    planned, results = compute(*sweep(folder, "prompts.path=chats.jsonl", "estimator=opt"))
    given, written = Given(results), [stage for stage in planned.stages if stage.kind == "generate"]
    assert sorted(given.strings({stage.prompts.key: stage.prompts for stage in written}.values())) == sorted(QUESTIONS)
    assert len(set(map(len, given.documents(written)))) > 3
    with pytest.raises(wmprop.InputError, match=r"chats\.jsonl has 12 distinct ones"):
        plan(*sweep(folder, "prompts.path=chats.jsonl", "documents=7"))


def test_tasks_are_swept(folder):
    apart = [keys(*sweep(folder, f"prompts.task={task}")) for task in ("essay", "code")]
    assert keys(*sweep(folder, "prompts.task=essay,code")) == apart[0] | apart[1] != apart[0]
    with pytest.raises(wmprop.InputError, match=r"cannot go with prompts\.path"):
        plan(*sweep(folder, "prompts.task=code", "prompts.path=chats.jsonl"))
