"""What follows when work is lost, fails, or finds no node."""

import time
from collections import Counter
from collections.abc import Callable

from sweeps.execution.work import Failure
from sweeps.stages.base import Stage
from wmprop.checks import InputError

ATTEMPTS = 4
# After a failure the order is shuffled, so this many alike with no success is no accident of the grid.
COMMON_FAILURES = 12
QUIET_SECONDS = 10


class Faults:
    """The one policy for retries; Ray's own are off. A stage that raises an error is not tried again."""

    def __init__(self) -> None:
        self.losses: Counter[str] = Counter()
        self.failures: Counter[tuple[str, str]] = Counter()
        self.succeeded: set[str] = set()
        self.lost_starts = self.most_actors = 0

    def note_loss(self, stage: Stage, details: str) -> Failure | None:
        """None if the stage is to run again."""
        self.losses[stage.key] += 1
        if self.losses[stage.key] < ATTEMPTS:
            return None
        return Failure(f"its worker died {ATTEMPTS} times, perhaps for lack of memory", details)

    def note_lost_start(self, actors: int, reason: str) -> None:
        self.lost_starts, self.most_actors = self.lost_starts + 1, max(self.most_actors, actors)
        if self.lost_starts >= ATTEMPTS * self.most_actors:
            raise InputError(f"the models' actors do not start: {reason}")

    def note_success(self, stage: Stage) -> None:
        self.succeeded.add(stage.job)
        if stage.model:
            self.lost_starts = 0

    def note_failure(self, stage: Stage, failure: Failure) -> None:
        self.failures[stage.job, failure.message] += failure.is_own

    @property
    def common_failure(self) -> str | None:
        """The message of a failure that every cell seems to meet."""
        for (job, message), count in self.failures.items():
            if count >= COMMON_FAILURES and job not in self.succeeded:
                return message
        return None


class StallWatch:
    def __init__(self, limit: float, say: Callable[[str], None]) -> None:
        self.limit, self.say = limit, say
        self.note_progress()

    def note_progress(self) -> None:
        self.since, self.said = time.monotonic(), False

    def note_waiting(self, wanted: str) -> None:
        waited = time.monotonic() - self.since
        if waited > QUIET_SECONDS and not self.said:
            self.say(f"Waiting for {wanted}, for up to {self.limit:g} s (cluster.wait_seconds).")
            self.said = True
        if waited > max(self.limit, QUIET_SECONDS + 1):
            raise InputError(
                f"waited {waited:.0f} s for {wanted}, and none came. `ray status` shows what other jobs hold; "
                "add a node, or change cluster.wait_seconds or cluster.gpus"
            )
