"""Torch modules and their saved weights."""
