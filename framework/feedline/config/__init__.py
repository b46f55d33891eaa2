"""Configs: composed by Hydra, then checked against dataclasses."""
