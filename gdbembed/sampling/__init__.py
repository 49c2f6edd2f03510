"""Which edges are trained on or held out, in which order, and against which negatives."""
