"""Guarded: this project's method, with DIET's inputs. docs/methods.md explains it."""
