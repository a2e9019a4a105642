"""`Session`: a method for each command, which returns a dataclass and prints nothing.

Each module here holds the methods of a few commands, as a class that works by itself. The command line
uses just the class that it needs, so that a quick command does not import the others.
"""
