"""Help text shared by `serve` and `score`. It has no imports, so `serve` does not load the file readers."""

LEXICON_HELP = "More terms to find as mentions: a list in a file, or UMLS's directory. May be repeated."
