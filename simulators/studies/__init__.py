"""What the learners and the safeguards are worth."""
