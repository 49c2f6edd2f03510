"""The DNML paper's own training, to find which of its differences from `select` explain its results.

Points lie on the manifold of curvature ±1, in one more coordinate than their dimension; flat points leave that one at 0.
"""

import math
from typing import NamedTuple

import numpy as np

from gdbembed.runtime.jit import compiled, vectorised
from gdbembed.runtime.random import below
from gdbembed.selection.codelength import GAMMA, fit_sigma
from gdbembed.selection.points import Fit

WARM_UP, EPOCHS, PATIENCE, REFIT_EVERY = 100, 800, 11, 20
NOISE = 1e-4


class Variant(NamedTuple):
    """The defaults are the paper's."""

    scalar_rate: float = 1.0  # of γ and 1/K. The paper lowers it to 0.004 where it knows that the graph is flat
    jacobian: bool = True  # in the prior that a sphere's points are fitted under
    weighted: bool = False  # a sampled pair stands for all those of its kind that were not drawn


def fit(adjacency, sign, dim, variant, seed):
    """The last iterate, from a dense Boolean adjacency matrix."""
    nodes, random = len(adjacency), np.random.default_rng(seed)
    batch, positives = min(nodes // 5, 100), min(nodes // 50, 10)
    furthest = math.log(nodes) + 6
    kinds = np.where(adjacency, 0, 1) + np.eye(nodes, dtype=int)
    partners = np.argsort(kinds, axis=1, kind="stable")[:, :-1].astype(np.int16)  # neighbours first
    degree = adjacency.sum(axis=1)
    point = np.hstack([np.full((nodes, 1), abs(sign)), random.uniform(-1e-3, 1e-3, (nodes, dim))])
    scalars = np.array([0.2 if sign > 0 else min(furthest, GAMMA[1]), 1.0])  # γ and 1/|K|
    sigma = np.full(dim, 0.2 if sign > 0 else 1.0)
    best, waited = math.inf, 0
    for epoch in range(EPOCHS):
        has_prior = epoch >= WARM_UP
        rate = 11 * batch * positives / 320 if has_prior else 0.1
        batches = random.permutation(nodes)[: nodes // batch * batch].reshape(-1, batch)
        point += random.normal(0, NOISE * len(batches) ** 0.5, point.shape)  # a whole epoch's at once
        sample = partners, degree, positives, int(random.integers(2**62))
        loss = _epoch(point, scalars, sigma, sign, batches, sample, rate, has_prior, furthest, variant)
        if epoch == WARM_UP - 1 or (has_prior and epoch % REFIT_EVERY == 0):
            sigma = fit_sigma(np.square(_tangent(point, sign)).mean(axis=0), sign)
        best, waited = (best, waited + 1) if has_prior and loss >= best else (loss if has_prior else best, 0)
        if waited == PATIENCE:
            break
    return Fit(_tangent(point, sign) * scalars[1] ** 0.5, sign / scalars[1], scalars[0])


def _tangent(point, sign):
    sine = np.linalg.norm(point[:, 1:], axis=1, keepdims=True)
    radius = np.arctan2(sine, point[:, :1]) if sign > 0 else np.arcsinh(sine) if sign else sine
    return point[:, 1:] * radius / sine


@vectorised
def _epoch(point, scalars, sigma, sign, batches, sample, rate, has_prior, furthest, variant):
    partners, degree, positives, seed = sample
    nodes, width = point.shape
    drawn, total, counter = 11 * positives, 0.0, 0
    each = 1 / (batches.shape[1] * drawn)
    for i in range(nodes):
        _settle(point[i], sign, furthest)
    for batch in batches:
        gradient, seen, by_scalars = np.zeros_like(point), np.zeros(nodes), np.zeros(2)
        stretch = math.sqrt(scalars[1])
        for u in batch:
            others = nodes - 1 - degree[u]
            edges = max(min(positives, degree[u]), drawn - others)
            for k in range(drawn):
                is_edge = k < edges
                first, end = (k, degree[u]) if is_edge else (degree[u] + k - edges, nodes - 1)
                counter += 1
                pick = first + below(seed, counter, end - first)
                partners[u, first], partners[u, pick] = partners[u, pick], partners[u, first]
                v = partners[u, first]
                weight = each
                if variant.weighted:
                    weight *= (degree[u] / edges if is_edge else others / (drawn - edges)) * drawn / (nodes - 1)
                angle, slope = _angle(point[u], point[v], sign)
                logit = scalars[0] - stretch * angle
                odds = math.exp(logit)
                total += weight * (math.log1p(odds) - is_edge * logit)
                excess = weight * (odds / (1 + odds) - is_edge)
                by_scalars[0] += excess
                by_scalars[1] -= excess * angle / (2 * stretch)
                pull, own = -excess * stretch * slope, 1.0 if sign == 0 else 0.0
                for d in range(width):
                    factor = -pull if d == 0 and sign < 0 else pull
                    gradient[u, d] += factor * (own * point[u, d] - point[v, d])
                    gradient[v, d] += factor * (own * point[v, d] - point[u, d])
                seen[u] += each / (nodes - 1)
                seen[v] += each / (nodes - 1)
        gradient /= max(1.0, math.sqrt((gradient * gradient).sum()))
        move = np.empty(width)
        for i in range(nodes):
            move[:] = gradient[i]
            _project(move, point[i], sign)
            if has_prior:
                total += _add_prior(move, point[i], sigma, sign, seen[i], variant.jacobian)
            _follow(point[i], move, -rate, sign)
            _settle(point[i], sign, furthest)
        if has_prior and sign:
            total += seen.sum() * (width - 1) * math.log(stretch)
            by_scalars[1] += seen.sum() * (width - 1) / (2 * scalars[1])
        scalars[0] = min(max(scalars[0] - variant.scalar_rate * by_scalars[0], GAMMA[0]), GAMMA[1])
        if sign:
            scalars[1] = max(scalars[1] - variant.scalar_rate * by_scalars[1], 0.01)
    return total


@vectorised
def _inner(a, b, sign):
    total = (sign - 1) * a[0] * b[0]
    for d in range(len(a)):
        total += a[d] * b[d]
    return total


@compiled
def _angle(a, b, sign):
    """The distance at curvature ±1, and the reciprocal of its sine."""
    if sign == 0:
        length = math.sqrt(max(_inner(a, a, 0) + _inner(b, b, 0) - 2 * _inner(a, b, 0), 1e-12))
        return length, 1 / length
    cosine = sign * _inner(a, b, sign)
    sine = math.sqrt(max(sign * (1 - cosine**2), 1e-12))
    return math.atan2(sine, cosine) if sign > 0 else math.log(max(cosine, 1.0) + sine), 1 / sine


@compiled
def _project(vector, point, sign):
    vector[0] *= sign
    along = sign * _inner(point, vector, sign)
    for d in range(len(point)):
        vector[d] -= along * point[d]


@compiled
def _follow(point, vector, times, sign):
    length = times * math.sqrt(max(_inner(vector, vector, sign), 1e-30))
    cosine = math.cos(length) if sign > 0 else math.cosh(length) if sign else 1.0
    sine = math.sin(length) if sign > 0 else math.sinh(length) if sign else length
    for d in range(len(point)):
        point[d] = cosine * point[d] + sine * times / length * vector[d]


@compiled
def _settle(point, sign, furthest):
    """Back onto the manifold."""
    if sign > 0:
        point /= math.sqrt(_inner(point, point, 1))
    elif sign < 0:
        sine = math.sqrt(_inner(point, point, 0))
        if sine > math.sinh(furthest):
            point *= math.sinh(furthest) / sine
        point[0] = math.sqrt(1 + _inner(point, point, 0))
    else:
        point[0] = 0


@compiled
def _add_prior(vector, point, sigma, sign, weight, jacobian):
    """Add so many times the Riemannian gradient of −log p(z), and return as many times its value."""
    sine = math.sqrt(max(_inner(point, point, 0), 1e-24))
    cosine = point[0] if sign else 1.0
    radius = math.atan2(sine, cosine) if sign > 0 else math.asinh(sine) if sign else sine
    along, volume = 0.0, 1.0
    for d in range(len(sigma)):
        along += (point[d + 1] / sine) ** 2 / sigma[d]
        volume *= sigma[d]
    value, outward = (math.log(volume) + radius**2 * along) / 2, radius * along
    if sign < 0 or (sign > 0 and jacobian):
        value += (len(sigma) - 1) * math.log((sine + 1e-6) / (radius + 1e-6))
        outward += (len(sigma) - 1) * (cosine / (sine + 1e-6) - 1 / (radius + 1e-6))
    vector[0] -= weight * outward * sign * sine
    for d in range(len(sigma)):
        vector[d + 1] += weight * point[d + 1] / sine * (outward * cosine + radius**2 / sine * (1 / sigma[d] - along))
    return weight * value
