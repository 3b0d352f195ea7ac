"""Hashed weight rows, and the arithmetic on them."""
