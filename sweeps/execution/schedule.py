"""Which stages can run next. Earlier cells go first, so results arrive steadily and few inputs are in use."""

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from sweeps.stages.base import Stage


def queue_of(stage: Stage) -> str | None:
    """The pool of actors that can run a stage; None for a plain task."""
    return stage.model.pool if stage.model else None


class Schedule:
    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = list(stages)
        self.index = {stage.key: index for index, stage in enumerate(stages)}
        self.rank: list[float] = list(range(len(stages)))
        self.unfinished = set(self.index)
        self.left = Counter(map(queue_of, stages))
        self.ready: dict[str | None, list[tuple[float, int]]] = defaultdict(list)
        self.children: dict[str, list[Stage]] = defaultdict(list)
        self.waiting_for: Counter[str] = Counter()
        for stage in stages:
            for key in {parent.key for parent in stage.parents} & self.unfinished:
                self.children[key].append(stage)
                self.waiting_for[stage.key] += 1
            if not self.waiting_for[stage.key]:
                self.put(stage)

    def put(self, stage: Stage) -> None:
        index = self.index[stage.key]
        heapq.heappush(self.ready[queue_of(stage)], (-1 if stage.urgent else self.rank[index], index))

    def take(self, queue: str | None, fits: Callable[[list[Stage], Stage], bool]) -> list[Stage]:
        batch: list[Stage] = []
        ready = self.ready[queue]
        while ready and (not batch or fits(batch, self.stages[ready[0][1]])):
            batch.append(self.stages[heapq.heappop(ready)[1]])
        return batch

    def finish(self, stage: Stage) -> None:
        self._close(stage)
        for child in self.children[stage.key]:
            self.waiting_for[child.key] -= 1
            if not self.waiting_for[child.key] and child.key in self.unfinished:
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
            self.ready[queue] = sorted((self.rank[index], index) for _, index in ready)

    def _close(self, stage: Stage) -> None:
        self.unfinished.remove(stage.key)
        self.left[queue_of(stage)] -= 1
