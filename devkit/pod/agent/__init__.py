"""Helpers that run in any image, so they use the standard library alone."""
