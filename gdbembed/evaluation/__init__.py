"""How good a model is on edges that it never saw, and what its energies mean as probabilities."""
