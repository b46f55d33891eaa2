"""Steps that change only labels."""
