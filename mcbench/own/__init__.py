"""This package finds users' own functions, calls them, and knows when they have changed."""
