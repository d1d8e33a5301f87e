"""The HTML report of the `evaluate` stage."""
