"""Which rows an epoch holds, and in what order."""
