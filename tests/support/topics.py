"""A made-up catalogue, in which things link within their topic and say what it is."""

import numpy as np

TOPICS, LINKED = 8, 240
COLD = list(range(LINKED, LINKED + 8))  # these have no edge


def topic(key):
    return key % TOPICS


def catalogue(degree=4):
    """The edges, and the columns of the nodes. Two more nodes have neither an edge nor any text."""
    random, keys = np.random.default_rng(0), list(range(COLD[-1] + 3))
    targets = TOPICS * random.integers(8, size=(LINKED, degree)) + topic(np.arange(LINKED))[:, None]
    edges = sorted({(src, int(dst)) for src, own in enumerate(targets) for dst in own if src != dst})
    about = [
        " ".join(f"{'abcdefgh'[topic(key)]}{letter}" for letter in random.choice(list("uvwxyz"), 4))
        for key in keys[:-2]
    ]
    return edges, {"id": keys, "about": [*about, " ", None], "title": [f"<b>thing {key}" for key in keys]}
