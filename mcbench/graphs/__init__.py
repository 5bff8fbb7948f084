"""This package holds graphs as arrays, generates them, and works with them on the device."""
