"""What the readers of message lists and recorded requests share."""
