"""One module for each command. Its `main(arguments)` runs it."""
