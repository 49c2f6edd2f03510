"""PyKEEN on a knowledge graph for ten minutes, and how soon gdbembed equals the best filtered MRR that it had."""

from functools import partial

import numpy as np
import torch
from pykeen import losses, models, regularizers, training
from pykeen.triples import CoreTriplesFactory

import gdbembed
from benchmarks.common import Saved, arguments, show, timed
from benchmarks.relations import by_energies, by_the_model, task
from gdbembed.graph.triples import RELATION, SOURCE, TARGET, all_triples

GRAPH, MOST = "codex_m", 2000
EPOCHS = 1, 2, 3, 4, 6, 8, 12, 16  # of our own runs, each from nothing


def one_against_all(factory, dim, rate, penalty):
    """ComplEx with a softmax over all nodes, the recipe behind the best published figures."""
    regularizer = regularizers.PowerSumRegularizer(weight=penalty, p=3, normalize=False) if penalty else None
    small = {"entity_initializer": partial(torch.nn.init.normal_, std=0.05)}
    small["relation_initializer"] = small["entity_initializer"]
    model = models.ComplEx(
        triples_factory=factory,
        embedding_dim=dim,
        loss=losses.CrossEntropyLoss(),
        regularizer=regularizer,
        random_seed=0,
        **small,
    )
    return training.LCWATrainingLoop(
        model=model, triples_factory=factory, optimizer=torch.optim.Adagrad(model.parameters(), lr=rate)
    )


def sampled(factory, dim, rate, margin, negatives):
    """RotatE with its own self-adversarial loss."""
    model = models.RotatE(
        triples_factory=factory, embedding_dim=dim, loss=losses.NSSALoss(margin=margin), random_seed=0
    )
    return training.SLCWATrainingLoop(
        model=model,
        triples_factory=factory,
        optimizer=torch.optim.Adam(model.parameters(), lr=rate),
        negative_sampler_kwargs={"num_negs_per_pos": negatives},
    )


RECIPES = {"ComplEx": (one_against_all, 64, 0.2, 0), "RotatE": (sampled, 64, 0.02, 6.0, 16)}


def pykeen(data, part, budget, recipe, *settings):
    """Its MRR after each third of the budget, with the seconds of training. Each relation's inverse is one of its own."""
    graph, *asked = task(data, GRAPH, part, MOST)
    triples = all_triples(graph).astype(np.int64)
    along, against = triples[[SOURCE, RELATION, TARGET]], triples[[TARGET, RELATION, SOURCE]]
    along[1], against[1] = 2 * along[1], 2 * against[1] + 1
    mapped = torch.from_numpy(np.hstack([along, against]).T.copy())
    factory = CoreTriplesFactory.create(mapped, graph.num_nodes, 2 * len(graph.relations))
    make, *usual = RECIPES[recipe]
    loop = make(factory, *(settings or usual))

    @torch.no_grad()
    def rows_of(nodes, label):
        queries = torch.from_numpy(np.stack([nodes, np.full_like(nodes, label)], axis=1))
        for some in queries.split(32):
            yield from -loop.model.predict_t(some).numpy()

    seconds, epochs, points = 0.0, 0, []
    while seconds < budget:
        options = {"batch_size": 512, "continue_training": epochs > 0, "use_tqdm": False, "pin_memory": False}
        epochs += 1
        took = timed(partial(loop.train, factory, epochs, **options))[0]
        seconds += took
        if seconds >= budget or seconds % (budget / 3) < took:
            mrr = float(by_energies(rows_of, graph, *asked).mean())
            points.append({"mrr": mrr, "seconds": seconds, "epochs": epochs})
    return points


def ours(data, part, goal):
    """Whole `train` calls, which train twice and measure, with ever more epochs until the model alone has the MRR."""
    graph, *asked = task(data, GRAPH, part, MOST)
    train = partial(gdbembed.train, graph, suggestions=0, reach=False, device="cpu")
    train(epochs=1)  # loads the kernels
    for epochs in (*EPOCHS, None):
        seconds, embedding = timed(partial(train, epochs=epochs))
        if (mrr := float(by_the_model(embedding, *asked).mean())) >= goal:
            break
    return {"mrr": mrr, "seconds": seconds, "epochs": embedding.record.epochs}


if __name__ == "__main__":
    parser = arguments(__doc__, RECIPES)
    parser.add_argument("--part", choices=["valid", "test"], default="test", help="tune on valid")
    parser.add_argument("--budget", type=float, default=600, help="seconds")
    given, saved = parser.parse_args(), Saved("relations_peer")
    for recipe in given.parts or RECIPES:
        points = saved(pykeen, given.data, given.part, given.budget, recipe)
        best = max(points, key=lambda point: point["mrr"])
        own = ours(given.data, given.part, best["mrr"])
        show(GRAPH, [{"": f"PyKEEN {recipe}", **best}, {"": "gdbembed", **own}])
