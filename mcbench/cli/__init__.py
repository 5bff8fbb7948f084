"""This package is the command line: it reads each command's arguments and prints its results."""
