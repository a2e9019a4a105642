"""Training jobs: creating them, following them, and what they leave behind."""
