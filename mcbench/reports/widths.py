"""Names the widths at which figures are printed."""

from mcbench.errors import require_between, require_choice

WIDTHS = {"column": 3.5, "double": 7.16}  # in inches: one and both columns of an IEEE page


def inches(width: str | float) -> float:
    """Return a figure's width in inches, given "column", "double" or a number of inches."""
    if isinstance(width, str):
        require_choice("figure_width", width, WIDTHS)
        return WIDTHS[width]
    return require_between("figure_width, in inches,", width, 1.5, 30)
