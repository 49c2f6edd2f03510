"""Each node's best guesses at missing edges: candidates from walks and linear models, ranked by a small network."""
