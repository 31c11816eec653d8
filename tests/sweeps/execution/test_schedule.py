import random
from functools import cache

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from planning import SYNTHETIC, plan

from sweeps.execution import faults
from sweeps.execution.schedule import Schedule
from sweeps.execution.work import Failure


@cache
def stages():
    return plan(*SYNTHETIC, "epsilon=0.2,0.5", "edit=none,splice", "protocol=held_out,paper").to_run


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 999), st.sampled_from([0, 0.1]))
def test_in_any_order_a_stage_runs_once_its_parents_have_and_only_then(seed, failure_rate):
    rng, schedule, running, finished, failed = random.Random(seed), Schedule(stages()), [], set(), set()
    while schedule.unfinished:
        for queue in list(schedule.ready):
            running += schedule.take(queue, lambda *_: rng.random() < 0.5)
        stage = running.pop(rng.randrange(len(running)))
        assert finished.issuperset(stage.parents)
        assert stage not in finished | failed
        if rng.random() < 0.1:  # its worker is lost
            schedule.put(stage)
        elif rng.random() < failure_rate:
            schedule.shuffle()
            assert all(lost is stage or not finished.issuperset(lost.parents) for lost in schedule.fail(stage))
            failed.add(stage)
        else:
            schedule.finish(stage)
            finished.add(stage)
    assert finished | failed == {stage for stage in stages() if finished.issuperset(stage.parents)}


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
