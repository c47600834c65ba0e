"""Guarded: this project's method, with DIET's inputs. docs/guarded.md explains it."""
