"""What the models are written with, and what they share."""
