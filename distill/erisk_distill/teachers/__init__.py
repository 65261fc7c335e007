"""Hugging Face encoders as teachers."""
