"""Disease mentions: a token tagger on the shared student, merged with a lexicon matcher."""
