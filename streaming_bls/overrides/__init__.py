"""What pins an answer, whatever the weights say: rules and remembered corrections."""
