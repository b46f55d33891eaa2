"""Images, each with a mask of class ids."""
