"""How measures go with an outcome, a rating or a condition: the statistics of `relate`."""
