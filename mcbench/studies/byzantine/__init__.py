"""`mcbench byzantine`: reduced-rank least squares under Byzantine sensors."""
