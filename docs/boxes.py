"""Draws boxes.png: `scripts/env python docs/boxes.py`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Rectangle
from scipy.stats import rankdata

import gdbembed

IS_A = {"mammal": "animal", "bird": "animal", "dog": "mammal", "cat": "mammal", "owl": "bird", "hen": "bird"}
IS_A |= {"pug": "dog", "lab": "dog"}
LABELS = {"animal": (3, 3), "mammal": (1.5, 2), "bird": (5, 2), "dog": (1, 1), "cat": (2.9, 1)}
LABELS |= {"owl": (4.4, 1), "hen": (5.6, 1), "pug": (0.3, 0), "lab": (1.8, 0)}
COLOURS = ["#b8531b", "#2e7d4f", "#2563a8", "#555555"]  # by height in the hierarchy

graph = gdbembed.Graph.from_edges(list(IS_A), list(IS_A.values()))
embedding = gdbembed.train(graph, "gumbel-box", dim=2, target="reach", init="smooth", orientation="target")
# The boxes differ greatly in size. Spacing their sides evenly keeps what lies inside what.
corners = rankdata(np.vstack([embedding.values["lo"], embedding.values["hi"]]), "ordinal", axis=0)

figure, (edges, boxes) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained", width_ratios=[2, 3])
for kind, parent in IS_A.items():
    edges.annotate("", LABELS[parent], LABELS[kind], arrowprops={"arrowstyle": "->", "shrinkA": 11, "shrinkB": 11})
for kind, lo, hi in zip(graph.keys.to_pylist(), *np.split(corners, 2)):
    colour = COLOURS[LABELS[kind][1]]
    edges.text(*LABELS[kind], kind, color=colour, size=12, ha="center", va="center")
    boxes.add_patch(Rectangle(lo, *(hi - lo), facecolor=colour + "18", edgecolor=colour))
    boxes.annotate(kind, (lo[0], hi[1]), (3, -3), textcoords="offset points", color=colour, size=11, va="top")
edges.set(title='The graph: an edge says "is a"', xlim=(-0.4, 6.1), ylim=(-0.4, 3.4))
boxes.set(title="The boxes it learned: an edge is one box inside another")
boxes.autoscale()
for axes in (edges, boxes):
    axes.axis("off")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
