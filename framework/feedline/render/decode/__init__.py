"""From image files to pixels: headers, windows and caches."""
