"""Trains the disease tagger and its lexicon."""
