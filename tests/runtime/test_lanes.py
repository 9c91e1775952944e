import asyncio
import threading
from contextlib import closing
from functools import partial

import pytest

from nearcase.runtime.lanes import Lane


@pytest.mark.parametrize("newcomer", [("south", "key"), ("north", "another key")])
def test_a_newcomer_is_behind_one_share_of_a_flood(newcomer):
    done, all_have_asked = [], threading.Event()

    def work(turn):
        all_have_asked.wait(30)
        done.append(turn)

    async def ask():
        with closing(Lane("test", threads=1, share=2)) as lane:
            turns = [*[("north", "key")] * 20, newcomer]
            asked = asyncio.gather(*(lane.run(partial(work, turn), *turn) for turn in turns))
            await asyncio.sleep(0)
            all_have_asked.set()
            await asked
            return lane.under_way

    assert asyncio.run(ask()) == 0
    assert (len(done), done.index(newcomer)) == (21, 2)
