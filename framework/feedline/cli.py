"""The entry point of the `feedline` command."""

from feedline.app.main import main as main
