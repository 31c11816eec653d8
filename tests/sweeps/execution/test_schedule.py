import random
from dataclasses import dataclass
from functools import cache

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from planning import SYNTHETIC, plan

from sweeps.config.models import SyntheticModel
from sweeps.execution import faults
from sweeps.execution.schedule import Schedule
from sweeps.execution.work import Failure
from sweeps.stages.base import Code, Stage


@cache
def stages():
    return plan(*SYNTHETIC, "epsilon=0.2,0.5", "edit=none,splice", "protocol=held_out,paper").to_run


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 999), st.sampled_from([0, 0.1]))
def test_in_any_order_a_stage_runs_once_its_parents_have_and_only_then(seed, failure_rate):
    rng, schedule, running, finished, failed = random.Random(seed), Schedule(stages()), [], set(), set()
    while schedule.unfinished:
        running += filter(None, (schedule.take(queue, lambda *_: rng.random() < 0.7) for queue in list(schedule.ready)))
        batch, is_lost = running.pop(rng.randrange(len(running))), rng.random() < 0.1
        for index, stage in enumerate(batch):
            assert (finished | set(batch[:index])).issuperset(stage.parents)
            assert stage not in finished | failed
            if is_lost:
                schedule.put(stage)
            elif stage.key not in schedule.unfinished:
                assert not finished.issuperset(stage.parents)
            elif rng.random() < failure_rate:
                schedule.shuffle()
                assert all(lost is stage or not finished.issuperset(lost.parents) for lost in schedule.fail(stage))
                failed.add(stage)
            else:
                assert finished.issuperset(stage.parents)
                schedule.finish(stage)
                finished.add(stage)
    assert finished | failed == {stage for stage in stages() if finished.issuperset(stage.parents)}


def test_a_cells_tasks_go_in_one_batch_in_their_order():
    schedule = Schedule(stages())
    while batch := schedule.take(schedule.turns[0], lambda *_: True):
        for stage in batch:
            schedule.finish(stage)
    assert schedule.take(None, lambda *_: True) == [stage for stage in stages() if not stage.model]


@dataclass(frozen=True, eq=False, kw_only=True)
class Step(Stage):
    kind = "step"

    after: tuple[Stage, ...]

    def run(self, given):
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Named(SyntheticModel):
    @property
    def identity(self):
        return {"model": self.name}


def step(name, model, *after):
    return Step(code=Code(name), model=Named(name=model, vocabulary=99, dominance=0.3) if model else None, after=after)


@given(st.integers(0, 999))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_one_actor_that_takes_the_turns_in_order_finishes_any_graph_of_models(seed):
    rng, steps = random.Random(seed), []
    for name in range(30):
        steps.append(step(name, rng.choice(["a", "b", "c", None]), *rng.sample(steps, min(name, rng.randrange(3)))))
    schedule = Schedule(steps)
    for turn in schedule.turns:
        while batch := schedule.take(turn, lambda *_: True) + schedule.take(None, lambda *_: True):
            for stage in batch:
                schedule.finish(stage)
        assert not schedule.left[turn]
    assert not schedule.unfinished


def test_a_model_comes_back_only_for_what_another_made_and_waits_behind_no_estimate():
    steps = []
    for cell in range(3):
        steps.append(text := step(f"generate {cell}", "writer"))
        steps += [step(f"estimate {cell}", None, text), decoded := step(f"decode {cell}", None, text)]
        steps.append(edited := step(f"edit {cell}", "editor", decoded))
        steps += [step(f"replay {cell} {index}", "writer", one) for index, one in enumerate([text, edited])]
    schedule = Schedule(steps)
    assert [(turn.pool, schedule.left[turn]) for turn in schedule.turns] == [
        ("writer", 6),
        ("editor", 3),
        ("writer", 3),
    ]
    for stage in schedule.take(schedule.turns[0], lambda *_: True):
        schedule.finish(stage)
    order = [stage.code.version.split()[0] for stage in schedule.take(None, lambda *_: True)]
    assert order == ["decode"] * 3 + ["estimate"] * 3


def test_a_lost_stage_is_tried_four_times():
    policy = faults.Faults()
    assert [policy.note_loss(stages()[0], "") is None for _ in range(4)] == [True, True, True, False]


@pytest.mark.parametrize(
    ("is_own", "succeeds", "common"), [(True, "ini", "bug"), (True, "opt", None), (False, "ini", None)]
)
def test_a_failure_is_common_if_no_stage_of_its_job_escapes_it(is_own, succeeds, common):
    policy, by_job = faults.Faults(), {stage.job: stage for stage in stages()}
    policy.note_success(by_job[f"estimate {succeeds}"])
    for _ in range(faults.COMMON_FAILURES):
        assert policy.common_failure is None
        policy.note_failure(by_job["estimate opt"], Failure("bug", is_own=is_own))
    assert policy.common_failure == common
