"""Records whose layout is declared in the config."""
