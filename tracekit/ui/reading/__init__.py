"""What the pages about single runs are made from."""
