"""A cluster's life: up, status, down."""
