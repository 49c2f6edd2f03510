"""The training step and the scoring of pairs, for each kind of device."""
