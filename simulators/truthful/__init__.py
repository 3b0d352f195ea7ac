"""Truthful users, drawn at random: all that they report is so, but they do not report everything.

These modules use only the public `Model` and import one another relatively, so that an earlier
release can play the same draws.
"""
