import asyncio

import pytest

from nearcase.bundle.archive import load_bundle
from nearcase.bundle.site_model import SiteModel
from nearcase.domain.reading import CaseReader
from nearcase.features.memory.batcher import Batcher
from tests.support.service import MILD


@pytest.mark.parametrize("count", [1, 21, 22, 65])
def test_each_of_a_crowd_gets_its_own_prediction_though_one_leaves(heart_bundle, count):
    bundle = load_bundle(heart_bundle.read_bytes())
    model, reader = SiteModel.fit(bundle), CaseReader(bundle.spec)
    cases = [reader.case(MILD | {"age": 30 + at / 2}) for at in range(count + 1)]

    async def ask():
        batcher = Batcher(None)
        asked = [batcher.predict(model, case) for case in cases]
        leaving = asked.pop(-2)
        await asyncio.sleep(0)
        leaving.cancel()
        return await asyncio.wait_for(asyncio.gather(*asked), 30)

    assert asyncio.run(ask()) == [model.predict([case])[0] for case in cases[:-2] + cases[-1:]]
