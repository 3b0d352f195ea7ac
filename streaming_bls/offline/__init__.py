"""Working from a loop's log, apart from the loop: estimates, replay and export."""
