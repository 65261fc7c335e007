"""Trained weights to a quantized, verified bundle."""
