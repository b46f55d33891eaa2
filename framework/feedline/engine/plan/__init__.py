"""At build time: from settings to a plan, which says what the rows are and where each one stands."""
