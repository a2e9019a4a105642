"""The built-in training programs."""
