"""The evaluation, campaign and benchmark commands."""
