"""This numbers the streams of a trial's noise in one place, so that no two uses share one."""

WEIGHTS, FRAMES, PROCESS, OBSERVATION, SIGNAL, RANKS, PARALLEL, ORTHOGONAL, TOTAL, SIGNS = range(10)
