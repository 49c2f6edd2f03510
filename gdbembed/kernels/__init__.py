"""Training steps and scoring, generated from a model's formula for each kind of device."""
