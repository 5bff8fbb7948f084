"""This package holds array primitives and barriers, which are tuned to the compiler."""
