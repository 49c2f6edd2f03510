"""What users run, from a graph or a database to a result."""
