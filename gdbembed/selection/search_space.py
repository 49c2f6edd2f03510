"""Which models `auto` means. Nothing else chooses a default."""

from collections.abc import Sequence
from dataclasses import replace

from gdbembed import models
from gdbembed.graph.graph import Graph
from gdbembed.graph.statistics import RECIPROCITY_SAMPLE, cyclicity, reciprocity
from gdbembed.models.core.base import Model
from gdbembed.settings import Settings

SPACES = ("euclidean", "hyperbolic", "spherical")
BOXES = ("vbc-box", "gbc-box", "gumbel-box")
DIMS = (2, 4, 8, 16, 32, 64)  # of points, as in the DNML paper
NODES_PER_DIM = 20  # a graph with fewer cannot tell that many dimensions apart
FEWEST_WITH_CONTENT = 8  # dimensions of points, where nodes have text or features
BUDGETS = (16, 32, 64, 128)  # parameters per node, for boxes
RELATIONAL_BUDGET = 256  # half of it loses up to 0.01 of MRR
OWNERS = {"max_gamma": "hyperbolic", "k": "gbc-box"}  # the models that these options ask for


def named_model(settings: Settings) -> Model | None:
    """The one model that the settings allow, or None if there is a choice to make."""
    if settings.model != "auto":
        return models.create(settings.model, settings.dim, settings.params, **settings.options)
    if settings.rank_targets:
        return named_model(replace(settings, model="hyperbolic"))
    if settings.target == "edges" and not settings.options:
        return None
    usual = "gumbel-box" if settings.target == "reach" else "vbc-box"  # paths need no codes
    name = next((owner for option, owner in OWNERS.items() if option in settings.options), usual)
    is_sized = settings.dim is not None or settings.params is not None or "d_bin" in settings.options
    return models.create(name, settings.dim, settings.params if is_sized else BUDGETS[-1], **settings.options)


def model_with_content(settings: Settings, graph: Graph) -> Model | None:
    """Selection sees only the edges, and would give points too few dimensions to hold what the text says too."""
    if not graph.content or _family(settings, graph.directed) != "points":
        return None
    return sizes("euclidean", settings, nodes=max(graph.num_nodes, FEWEST_WITH_CONTENT * NODES_PER_DIM))[-1]


def relational_model(settings: Settings, relations: int) -> Model:
    """Candidates with relations take too long to compare. So `auto` is the one of the family that ranks best on knowledge graphs."""
    if settings.dim is None and settings.params is None and "d_bin" not in settings.options:
        settings = replace(settings, params=RELATIONAL_BUDGET)
    name = {"boxes": "gumbel-box", "points": "euclidean"}.get(settings.family, "vector")
    return (named_model(settings) or models.create(name, settings.dim, settings.params)).with_relations(relations)


def largest_model(settings: Settings, directed: bool) -> Model:
    """The model to plan memory for, before the graph is read."""
    name = "hyperbolic" if _family(settings, directed) == "points" else "vbc-box"
    return named_model(settings) or sizes(name, settings)[-1]


def default_names(settings: Settings, graph: Graph, quick: bool = False) -> Sequence[str]:
    """With few cycles, gbc-box scores as gumbel-box does in a short run, so a `quick` search has only one of them."""
    family = _family(settings, graph.directed)
    names = [] if family == "boxes" else list(SPACES)
    if family != "points":
        names.append("vbc-box")
        has_few_cycles = cyclicity(graph)[0] < 0.5  # boxes without codes cannot hold a cycle
        is_one_way = reciprocity(graph, RECIPROCITY_SAMPLE) < 0.5  # otherwise global codes add little
        if is_one_way and not (quick and has_few_cycles):
            names.append("gbc-box")
        if has_few_cycles:
            names.append("gumbel-box")
    return names


def sizes(name: str, settings: Settings, dims: Sequence[int] | None = None, nodes: int | None = None) -> list[Model]:
    """A model at each size to try, smallest first."""
    if dims:
        return [models.create(name, dim) for dim in sorted(set(dims))]
    if settings.dim is not None or settings.params is not None:
        return [models.create(name, settings.dim, settings.params)]
    if name in BOXES:
        return [models.create(name, params=budget) for budget in BUDGETS]
    most = DIMS[-1] if nodes is None else max(nodes // NODES_PER_DIM, DIMS[0])
    return [models.create(name, dim) for dim in DIMS if dim <= most]


def _family(settings: Settings, directed: bool) -> str:
    if settings.family == "auto":
        return "boxes" if directed else "points"
    return settings.family
