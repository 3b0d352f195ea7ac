import asyncio
import threading

import pytest

from streaming_bls.loop.prediction_server.lanes import in_lane


@pytest.mark.parametrize("size", [600, 3_000, 15_000, 100_000, 8_000_000])
def test_no_number_of_long_requests_holds_up_a_short_one(size):
    async def crowded():
        finish = threading.Event()
        long = [asyncio.create_task(in_lane(size, finish.wait)) for _ in range(200)]
        await asyncio.sleep(0)
        try:
            return await asyncio.wait_for(in_lane(100, lambda: "answered"), 60)
        finally:
            finish.set()
            await asyncio.gather(*long)

    assert asyncio.run(crowded()) == "answered"
