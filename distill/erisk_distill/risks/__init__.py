"""Training heads on a labelled corpus: the published systems, and the default recipe."""
