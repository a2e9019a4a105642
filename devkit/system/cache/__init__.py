"""The tool cache: everything that devkit downloads or builds, at pinned versions."""
