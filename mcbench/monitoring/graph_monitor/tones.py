"""Measure regular oscillation, which a periodogram tells from the bursts of real readings."""

import numpy as np
from jaxtyping import Float

from mcbench.monitoring.graph_monitor.series import window_sums

TONE_FRAMES = 24
CANDIDATES = 6  # the sensors that vary most in those frames; the others are not examined


def tone_power(frames: Float[np.ndarray, "frames sensors"]) -> Float[np.ndarray, "later sensors"]:
    """Return the variance at the strongest frequency in each run of `TONE_FRAMES`. A gap is 0."""
    x = np.where(np.isnan(frames), np.float32(0), frames)
    total, squares = window_sums(x, TONE_FRAMES), window_sums(x**2, TONE_FRAMES)
    power = np.zeros(total.shape, np.float32)
    if not (count := min(CANDIDATES, x.shape[1])):
        return power
    starts = np.arange(len(power))[:, None]
    sensors = np.argpartition(squares - total**2 / TONE_FRAMES, -count, axis=1)[:, -count:]
    runs = x[starts[..., None] + np.arange(TONE_FRAMES), sensors[..., None]].astype(float)
    # Padding gives the frequencies in between. The lowest are trends rather than oscillations.
    spectra = np.fft.rfft(runs - runs.mean(axis=2, keepdims=True), 2 * TONE_FRAMES)[..., 3:]
    power[starts, sensors] = 2 * (np.abs(spectra).max(axis=2) / TONE_FRAMES) ** 2
    return power
