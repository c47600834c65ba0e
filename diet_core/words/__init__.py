"""The words that ship: everyday things and their kinds, sentences, and word subspaces."""
