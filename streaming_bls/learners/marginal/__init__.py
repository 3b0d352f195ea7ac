"""`marginal`, the default learner: a likelihood, a step, and a file for each safeguard."""
