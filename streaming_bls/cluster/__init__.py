"""All of Ray: actors as thin shells round the loop's plain classes."""
