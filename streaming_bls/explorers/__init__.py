"""Explorers: the rules that pick the action at the step where a search learner deviates."""
