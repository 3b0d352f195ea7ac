"""Policies: the ways in which weights score outputs."""
