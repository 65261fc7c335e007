"""The training loop, devices, padding and recipe loading."""
