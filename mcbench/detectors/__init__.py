"""Detectors: from a block of trials to a statistic and the named nodes."""
