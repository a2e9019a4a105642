"""Holds nothing: its modules have moved, and devkit/_moved.py keeps their old paths working."""
