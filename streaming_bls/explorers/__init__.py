"""How a search learner picks the action at the step where it deviates."""
