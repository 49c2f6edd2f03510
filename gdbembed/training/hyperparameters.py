"""How a model is trained on a graph: what the user set, and the rest chosen from the graph's statistics."""

import math
from dataclasses import replace

from gdbembed.engines.layout import padded
from gdbembed.graph.graph import Graph
from gdbembed.graph.statistics import RECIPROCITY_SAMPLE, is_closed, reciprocity
from gdbembed.models.core.base import Model
from gdbembed.record import Hyperparameters
from gdbembed.runtime.errors import InputError
from gdbembed.sampling import ranking
from gdbembed.sampling.negatives import NEARBY_WALKS
from gdbembed.settings import Settings

MOST_REVERSE_WEIGHT = 4.0
SOME_RECIPROCITY = 0.06  # at this share of reciprocal edges, the weight of a reverse edge has fallen to 1/e
USERS_OWN = ("learning_rate", "negative_weight", "hub_discount", "reverse_weight")  # `Settings` may fix these
OF_NEGATIVES = ("negative_weight", "hub_discount", "reverse_weight", "adversarial")

# To reconstruct; see `_candidates`. Three times the most would take 2.5 times as long, for 0.01 of F1 at best.
MOST_CANDIDATES = 256
SCREENED = 2048  # candidates times dimensions

USUAL_DEGREE, MOST_BOOST = 20, 2.5  # with relations; see `_boost`

# With no validation edges: the epochs of a usual early stop; or, to fit a small graph closely, this many edges in all.
USUAL_EPOCHS, MOST_EPOCHS = 30, 500
MOST_TO_HARDEN = 2000  # where codes harden early, since a direction spreads along a cycle one node at a time
LIST_EPOCHS = 200  # under --rank-targets, where a node must meet its few close rivals whatever the size of the graph
EDGES_TO_TRAIN_ON = {"predict": 0, "reconstruct": 10**7, "reach": 2 * 10**7}


def choose(model: Model, graph: Graph, settings: Settings) -> Hyperparameters:
    if settings.init == "constructed" and (model.relations or not model.formula.bounds):
        raise InputError(
            "--init constructed writes down boxes for a graph with one relation. Use a box model, or another init."
        )
    if model.relations:
        return _to_rank(model, graph, settings)
    if settings.target == "reach":
        preset = _to_reach(model)
    elif settings.holdout:
        preset = _to_predict(model, graph)
    elif settings.rank_targets:
        preset = _to_rank_targets(model, graph)
    else:
        preset = _to_reconstruct(model, graph)
    given = {name: value for name in USERS_OWN if (value := getattr(settings, name)) is not None}
    given |= {"sharpening": 1.0} if "negative_weight" in given else {}
    closed = _begins_nested(graph, settings)
    return replace(preset, flipped=_is_flipped(graph, settings.orientation), closed=closed, **given)


def _begins_nested(graph: Graph, settings: Settings) -> bool:
    if settings.init == "auto":
        return settings.target == "reach" or is_closed(graph)
    return settings.init == "constructed"


def _to_predict(model: Model, graph: Graph) -> Hyperparameters:
    """Some negatives are missing edges, so none is chased too hard."""
    return Hyperparameters(
        goal="predict",
        learning_rate=model.learning_rate,
        negative_weight=16.0,  # non-edges far outnumber edges, and the top of a ranking is decided among them
        hub_discount=0.5,  # keeps energies comparable between hubs and leaves
        reverse_weight=_reverse_weight(graph),
        saturation=0.01,
        nearby=0,  # nearby nodes are the likeliest missing edges
        decay=1.0,  # plain Adagrad: steps that shrink hold overfitting back
        # Heavier negatives sharpen the top of a list of boxes. From the start, they would slow Adagrad for good.
        sharpening=4.0 if model.formula.bounds else 1.0,
    )


def _to_rank(model: Model, graph: Graph, settings: Settings) -> Hyperparameters:
    """The loss of `sampling.ranking`, in which a negative weighs what its odds say."""
    usual = Settings()
    if weights := [name for name in OF_NEGATIVES if getattr(settings, name) != getattr(usual, name)]:
        raise InputError(f"With several relations the loss is a softmax, which has no {' and no '.join(weights)}.")
    boost = round(_boost(graph) ** model.boost_power, 2)
    return Hyperparameters(
        goal="predict" if settings.holdout else "reconstruct",
        learning_rate=settings.learning_rate or round(boost * model.ranking_rate, 3),
        regularization=boost,
        negative_weight=1.0,
        hub_discount=0.0,
        reverse_weight=0.0,
        saturation=0.0,
        nearby=ranking.NEARBY,
        decay=0.7,  # relations keep moving, and nodes must be able to follow
        negatives=min(ranking.CANDIDATES, 2 * padded(graph.num_nodes)),
        flipped=settings.orientation == "target" and graph.directed,  # a relation resizes either end
    )


def _boost(graph: Graph) -> float:
    """A node with few edges gets few steps, and is soon learned by heart. So a sparse graph needs larger steps and a
    heavier penalty, and either alone gains little. On dense graphs, less of them is no better.
    """
    degree = 2 * graph.num_edges / graph.num_nodes
    return min(max(math.sqrt(USUAL_DEGREE / degree), 1), MOST_BOOST)


def _to_reconstruct(model: Model, graph: Graph) -> Hyperparameters:
    """Every non-edge is truly none, and one threshold must part them all from the edges."""
    usual = Hyperparameters(
        goal="reconstruct",
        learning_rate=round(model.reconstruction_boost * model.learning_rate, 3),
        negative_weight=4.0,  # F1 counts a missed edge as much as a false one
        hub_discount=0.0,
        reverse_weight=0.5 if graph.directed else 0.0,
        saturation=0.01 if model.symmetric else 0.1,  # what cannot avoid a stranger gives up on it sooner
        nearby=NEARBY_WALKS,  # the hard non-edges are close by, where uniform draws seldom land
        decay=0.9,  # over hundreds of epochs, steps would otherwise die out
        negatives=_candidates(model, graph),
    )
    if not model.formula.bounds:
        return usual
    return replace(
        usual,
        negative_weight=6.0,  # with twice that, one stranger throws a box far from its neighbours
        # A node's own code settles on a direction only under pressure. Global codes then give up on the edge instead.
        reverse_weight=usual.reverse_weight * (4 if any(field.binary for field in model.fields()) else 1),
        saturation=0.05,
        unrolls=True,
        code_rate=0.12,  # or codes flip before the boxes have followed
        hardens_early=True,
    )


def _to_rank_targets(model: Model, graph: Graph) -> Hyperparameters:
    """The usual loss only lays the graph out, for which few negatives do. Rivals keep changing, so steps must stay long."""
    return replace(_to_reconstruct(model, graph), ranks_targets=True, negatives=Hyperparameters.negatives, decay=0.7)


def _candidates(model: Model, graph: Graph) -> int:
    """In few dimensions, far parts of a graph overlap by chance, and only a candidate finds that out. There a candidate
    also costs little. More than a small share of the nodes gains nothing.
    """
    wanted = min(SCREENED // model.dim, graph.num_nodes // 8, MOST_CANDIDATES)
    usual = Hyperparameters.negatives
    return max(wanted // usual, 1) * usual


def _to_reach(model: Model) -> Hyperparameters:
    """As for reconstruction, but each epoch sees only a sample of the pairs."""
    return Hyperparameters(
        goal="reach",
        learning_rate=3.5 * model.learning_rate,  # nested boxes have far to move
        negative_weight=8.0,
        hub_discount=0.2,
        reverse_weight=0.3,
        saturation=0.01,
        nearby=NEARBY_WALKS,
        decay=0.9,
    )


def epochs_without_validation(graph: Graph, hyperparameters: Hyperparameters) -> int:
    if hyperparameters.ranks_targets:
        return LIST_EPOCHS
    wanted = EDGES_TO_TRAIN_ON[hyperparameters.goal] // len(graph.rows.indices)
    return min(max(wanted, USUAL_EPOCHS), MOST_TO_HARDEN if hyperparameters.hardens_early else MOST_EPOCHS)


def _is_flipped(graph: Graph, orientation: str) -> bool:
    """A container has many members and a member few containers, so the end with the hubs is the container."""
    if orientation != "auto":
        return orientation == "target" and graph.directed
    return bool(graph.in_degree @ graph.in_degree > graph.out_degree @ graph.out_degree)


def _reverse_weight(graph: Graph) -> float:
    """Where few edges are reciprocal, a reverse is surely no edge. Elsewhere it is among the likeliest missing ones."""
    weight = MOST_REVERSE_WEIGHT * math.exp(-((reciprocity(graph, RECIPROCITY_SAMPLE) / SOME_RECIPROCITY) ** 2))
    return round(weight, 3) if weight > 0.05 else 0.0  # a lighter one is not worth its time
