"""Suggestions for each relation, from the model, from path rules, and from which nodes can take the relation."""
