"""Text and recurrent state in, scores out. No store access."""
