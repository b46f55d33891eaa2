"""From rows to batches, in which a row that fails is named or replaced."""
