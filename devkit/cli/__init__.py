"""The commands and their output. On the host, nothing else prints or exits."""
