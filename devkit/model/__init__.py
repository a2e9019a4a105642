"""Pure logic, with no I/O."""
