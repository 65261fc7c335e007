"""Metrics, replay, campaigns and speed."""
