"""The text data that ships in assets/, and what a model's text tower makes of it.

vocabulary.py names everyday things, and taxonomy.py embeds them to find a concept's relatives.
Unrelated to those, word_lists.py and parts_of_speech.py underlie the subspaces of subspaces.py.
"""
