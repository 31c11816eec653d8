"""Which stages can run next. Earlier cells go first, so results arrive steadily and few inputs are in use."""

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sweeps.stages.base import Stage


class Turn(NamedTuple):
    """The stages that one model can run without waiting for another model.

    A model has a second turn if it reads what another made of its own text. A turn needs only turns of a lower depth,
    so actors that take the turns in order never wait for each other in a circle, and load a model once for each.
    """

    depth: int
    pool: str


def turns_of(stages: Sequence[Stage]) -> dict[str, Turn]:
    """By key, of the stages with a model. Parents must come before their children."""
    turns: dict[str, Turn] = {}
    latest: dict[str, set[Turn]] = {}  # the turns that a stage's result comes out of, directly or through tasks
    for stage in stages:
        before = {turn for parent in stage.parents for turn in latest.get(parent.key, ())}
        if stage.model:
            pool = stage.model.pool
            turns[stage.key] = Turn(max((turn.depth + (turn.pool != pool) for turn in before), default=0), pool)
        latest[stage.key] = {turns[stage.key]} if stage.model else before
    return turns


class Schedule:
    """Each turn has a queue of ready stages, and the tasks have the queue None."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = list(stages)
        self.index = {stage.key: index for index, stage in enumerate(stages)}
        self.turn_of = turns_of(stages)
        self.turns = sorted(dict.fromkeys(self.turn_of.values()), key=lambda turn: turn.depth)
        self.unfinished = set(self.index)
        self.taken: set[str] = set()
        self.left = Counter(self.turn_of.values())
        self.ready: dict[Turn | None, list[tuple[int, int]]] = defaultdict(list)
        self.children: dict[str, list[Stage]] = defaultdict(list)
        self.waiting_for: Counter[str] = Counter()
        for stage in stages:
            for key in {parent.key for parent in stage.parents} & self.unfinished:
                self.children[key].append(stage)
                self.waiting_for[stage.key] += 1
        self.urgent = self._urgent()
        self.rank = list(range(len(stages)))
        for stage in stages:
            self.put(stage)

    def _urgent(self) -> set[str]:
        """A task that a model waits for is urgent too, or the model would idle behind earlier cells' estimates."""
        wanted = set(self.turn_of)
        for stage in reversed(self.stages):
            if any(child.key in wanted for child in self.children[stage.key]):
                wanted.add(stage.key)
        return (wanted - self.turn_of.keys()) | {stage.key for stage in self.stages if stage.urgent}

    def put(self, stage: Stage) -> None:
        """Also for a stage that was taken and lost."""
        self.taken.discard(stage.key)
        if stage.key in self.unfinished and not self.waiting_for[stage.key]:
            heapq.heappush(self.ready[self.turn_of.get(stage.key)], self._entry(stage))

    def take(self, queue: Turn | None, fits: Callable[[list[Stage], Stage], bool]) -> list[Stage]:
        """A batch of tasks runs in order, so it may go on with the tasks that wait for nothing outside it."""
        batch: list[Stage] = []
        ready = self.ready[queue]
        following: list[tuple[int, int]] = []
        in_batch: Counter[str] = Counter()  # of a stage, how many of its parents are
        while heaps := [heap for heap in (ready, following) if heap]:
            first = min(heaps, key=lambda heap: heap[0])
            if batch and not fits(batch, self.stages[first[0][1]]):
                break
            batch.append(stage := self.stages[heapq.heappop(first)[1]])
            self.taken.add(stage.key)
            for child in self.children[stage.key] if queue is None else ():
                in_batch[child.key] += 1
                if not child.model and in_batch[child.key] == self.waiting_for[child.key]:
                    heapq.heappush(following, self._entry(child))
        return batch

    def finish(self, stage: Stage) -> None:
        self._close(stage)
        for child in self.children[stage.key]:
            self.waiting_for[child.key] -= 1
            if child.key not in self.taken:
                self.put(child)

    def fail(self, stage: Stage) -> list[Stage]:
        """The stage and all that needed it."""
        if stage.key not in self.unfinished:
            return []
        self._close(stage)
        return [stage, *(lost for child in self.children[stage.key] for lost in self.fail(child))]

    def shuffle(self) -> None:
        random.Random(0).shuffle(self.rank)
        for queue, ready in self.ready.items():
            self.ready[queue] = sorted(self._entry(self.stages[index]) for _, index in ready)

    def _entry(self, stage: Stage) -> tuple[int, int]:
        index = self.index[stage.key]
        return -1 if stage.key in self.urgent else self.rank[index], index

    def _close(self, stage: Stage) -> None:
        self.unfinished.remove(stage.key)
        self.taken.discard(stage.key)
        if stage.model:
            self.left[self.turn_of[stage.key]] -= 1
