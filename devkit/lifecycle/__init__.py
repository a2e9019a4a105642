"""A cluster's life: up, apply, status, down."""
