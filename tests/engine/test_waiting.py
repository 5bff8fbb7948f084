"""Waits end with a result, at their deadline, or on Ctrl-C as Windows delivers it."""

import _thread
import threading
from concurrent.futures import Future

import pytest

from mcbench.engine.waiting import first_done, result_of


def test_ctrl_c_acts_though_it_does_not_end_a_wait():
    future = Future()
    rescue = threading.Timer(60, future.set_result, [None])
    rescue.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, _thread.interrupt_main).start()  # wakes nothing, as on Windows
            result_of(future)
    finally:
        rescue.cancel()
    assert not future.done()


def test_a_wait_gives_what_is_done_or_nothing_at_its_deadline():
    late, stuck = Future(), Future()
    threading.Timer(0.25, late.set_result, [7]).start()
    assert first_done([late, stuck]) == {late}
    assert result_of(late) == 7
    assert first_done([stuck], seconds=0.01) == set()
    assert first_done([]) == set()
