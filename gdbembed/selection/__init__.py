"""Choosing a model, its dimension and its curvature by code length and held-out edges."""
