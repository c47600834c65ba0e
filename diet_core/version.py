"""The package's version, which saved runs record."""

__version__ = "0.4.0"
