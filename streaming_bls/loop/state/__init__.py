"""What a snapshot keeps beside the weights. Field names here are a stored format."""
