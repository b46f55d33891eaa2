"""The Hydra configs that ship with Feedline."""
