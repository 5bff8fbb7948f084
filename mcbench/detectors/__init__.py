"""A detector maps a block of trials to a statistic and the nodes that it names."""
