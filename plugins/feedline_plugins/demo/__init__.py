"""Generated scenes that a small model can learn, which formats write as their sample records."""
