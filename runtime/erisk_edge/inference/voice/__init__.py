"""Whose health a message reports: the writer's, somebody else's, or nobody's in particular."""

VOICES = ("self", "other", "news")
