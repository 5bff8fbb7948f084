"""Pages, figures and exported tables."""
