"""Fitting one model to one graph."""
