"""Playing a labelled corpus to a learner as its users would: gold labels stay in here."""
