"""What every layer needs: errors, paths, pins, progress, settings."""
