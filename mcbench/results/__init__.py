"""Stores series, works out rates with their intervals, and picks and pools results."""
