"""Break a live loop in many ways while a corpus streams through it, then check the books."""
