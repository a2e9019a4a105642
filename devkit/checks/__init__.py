"""The acceptance checks behind `devkit test`, a file each."""
