import threading
from functools import partial

from runtime.store.lanes import Lanes


def test_neither_lane_waits_for_the_backlog_of_the_other():
    lanes, order, go = Lanes(), [], threading.Event()
    lanes.submit(go.wait, urgent=False)
    for name in "abcd":
        lanes.submit(partial(order.append, name), urgent=False)
    for name in "XYZ":
        lanes.submit(partial(order.append, name), urgent=True)
    assert lanes.submit(partial(order.append, "cancelled"), urgent=False).cancel()
    go.set()
    lanes.close()
    assert "".join(order) in ("XaYbZcd", "XYaZbcd")  # The first job may have begun after X was queued.
