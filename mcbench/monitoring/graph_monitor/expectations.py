"""Events, and what to expect of the detector: how many false ones, and the least offset caught."""

import numpy as np

from mcbench.engine.random import generator
from mcbench.monitoring.graph_monitor.judges import Judge, windows

CAUGHT = 0.8  # an offset is caught if it raises an alarm in this share of windows
PLANTED_WINDOWS = 400


def number_events(alarm: np.ndarray, length: int) -> np.ndarray:
    """For each window, its event from 1 on, or 0. Alarms whose frames overlap or touch are one."""
    at = np.flatnonzero(alarm)
    event = np.zeros(len(alarm), int)
    event[at] = np.cumsum(np.diff(at, prepend=-length - 1) > length)
    return event


def false_events_per_window(judge: Judge, pfa: float) -> float:
    """As counted in the clean windows; it tends to P_fa where they are too few to tell."""
    event = number_events(judge.clean_p <= pfa, judge.search.settings.window)
    return float(event.max() + 1) / (len(event) + 1 / pfa)


def smallest_offsets(judge: Judge, pfa: float) -> dict[int, float]:
    """The least offset in σ that is caught, on one sensor and on a largest feasible set.

    Offsets are planted in the residuals of clean windows. NaN means that none is caught.
    """
    search, length = judge.search, judge.search.settings.window
    rng = generator(search.settings.seed, "planted")
    count = int(np.clip(2**22 // judge.clean[:length].size, 50, PLANTED_WINDOWS))
    z = windows(judge.clean, length)
    z = z[np.linspace(0, len(z) - 1, count).astype(int)]
    present = ~np.isnan(z).any(axis=1)
    z, present = z[present.any(axis=1)], present[present.any(axis=1)]
    # The heaviest set under nearly equal weights is a random one of the largest size.
    luck = present * (100 + rng.random(present.shape, np.float32))
    sets = search(np.repeat(luck[:, None], search.frames, axis=1))[1][:, 0]
    found = {}
    for chosen in (luck.argmax(axis=1)[:, None], sets):
        pattern = np.zeros((len(z), z.shape[2] + 1), np.float32)
        np.put_along_axis(pattern, chosen, rng.choice([-1, 1], (len(z), 1)), axis=1)
        size = int(np.median((chosen >= 0).sum(axis=1)))
        if size and size not in found:
            found[size] = _least_caught(judge, z, pattern[:, None, :-1], pfa)
    return found


def _least_caught(judge: Judge, z: np.ndarray, pattern: np.ndarray, pfa: float) -> float:
    low, high = 0.1, 1000.0
    for _ in range(8):
        middle = (low * high) ** 0.5
        stream = (z + np.float32(middle) * pattern).reshape(-1, z.shape[2])
        caught = np.mean(judge(stream, step=z.shape[1]).p_value <= pfa) >= CAUGHT
        low, high = (low, middle) if caught else (middle, high)
    return high if high < 1000 else np.nan
