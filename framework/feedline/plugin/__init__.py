"""The kinds of plugin, and the host that finds them."""
