"""The folder that `feedline train` leaves, and what it holds."""
