"""Steps that choose among other steps."""
