"""Each node's best guesses at missing edges: candidates from walks and the embedding, ranked by a small network."""
