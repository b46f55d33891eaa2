"""Where records come from: the `Source` contract, finding files, splits, local copies and the index."""
