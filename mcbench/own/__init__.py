"""Users' own functions: finding them, calling them, and knowing when they have changed."""
