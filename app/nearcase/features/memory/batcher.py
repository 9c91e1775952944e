"""One prediction for all the cases that are waiting."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from nearcase.bundle.site_model import SiteModel
from nearcase.domain.cases.case import Case
from nearcase.domain.scores.prediction import Prediction
from nearcase.runtime.process import Runtime

_Waiting = tuple[Case, "asyncio.Future[Prediction]"]
_MOST_IN_ONE_PART = 21
# After so many turns of the event loop, the writer has the scores of a batch.
_TURNS_TO_A_COMMIT = 3


class Batcher:
    """Scores the cases that are waiting as one batch. A lone case is scored at once."""

    def __init__(self, _: Runtime) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[int, list[_Waiting]] = {}
        self.scored = 0
        self.batches = 0

    def predict(self, model: SiteModel, case: Case) -> "asyncio.Future[Prediction]":
        if id(model) not in self._waiting:
            self._waiting[id(model)] = []
            self.batches += 1
            # Every request that has already arrived gets its turn before this runs.
            self._loop.call_soon(self._flush, model)
        self.scored += 1
        future = self._loop.create_future()
        self._waiting[id(model)].append((case, future))
        return future

    def _flush(self, model: SiteModel) -> None:
        waiting = self._waiting.pop(id(model))
        if len(waiting) > _MOST_IN_ONE_PART:
            # Callers who are answered together ask again together, and the server would idle through each
            # of their commits. This way it scores one half while the other is on its way to the disk.
            half = len(waiting) // 2
            self._after(_TURNS_TO_A_COMMIT, partial(_predict_all, model, waiting[half:]))
            waiting = waiting[:half]
        _predict_all(model, waiting)

    def _after(self, turns: int, work: Callable[[], None]) -> None:
        self._loop.call_soon(work if turns == 1 else partial(self._after, turns - 1, work))


def _predict_all(model: SiteModel, waiting: Sequence[_Waiting]) -> None:
    waiting = [one for one in waiting if not one[1].cancelled()]
    try:
        predictions = model.predict([case for case, _ in waiting])
    except Exception as error:
        if len(waiting) == 1:
            waiting[0][1].set_exception(error)
        else:
            # One bad case must not fail the others that happened to arrive with it.
            for one in waiting:
                _predict_all(model, [one])
    else:
        for (_, future), prediction in zip(waiting, predictions, strict=True):
            future.set_result(prediction)
