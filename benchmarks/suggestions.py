"""Suggestions and the model alone against the strong baselines, and whether confidences come true."""

import itertools
from functools import cache, partial

import numpy as np

import gdbembed
from benchmarks.common import Saved, arguments, load, show, table_of, timed
from gdbembed import generators
from gdbembed.engines.scorer import rule_out
from gdbembed.evaluation import baselines
from gdbembed.evaluation.evaluator import model_ranks, spaced
from gdbembed.evaluation.metrics import standard_error
from gdbembed.graph import csr
from gdbembed.graph.pairs import are_absent, sample_edges
from gdbembed.runtime.jit import parallel
from gdbembed.runtime.lists import unpack, unpack_pairs

GRAPHS = ("cora", "google", "epinions", "debian_depends", "flight_routes", "wikispeedia", "metamath_proofs")
DRAWS = 1000  # hidden edges whose sources the baselines rank for, unless there are hardly more sources than that
EASE_VARIANTS = list(itertools.product((False, True), (10, 50)))  # whether X has loops, and λ


def hide(whole, seed):
    """The graph less a random tenth of its edges, and those of them that join nodes which it still has."""
    hidden = sample_edges(whole, whole.num_edges // 10, np.random.default_rng(seed))
    graph = whole.without(*hidden)
    number = np.cumsum(graph.has_edges) - 1
    hidden = number[hidden[:, graph.has_edges[hidden].all(axis=0)]]
    return graph.compact(), hidden[:, np.lexsort(hidden[::-1])]


@cache
def task(data, name, seed):
    """With the hidden edges to rank and their weights: all those of some sources, drawn by how many they have."""
    graph, hidden = hide(load(data, name), seed)
    counts = np.bincount(hidden[0], minlength=graph.num_nodes)
    draws = counts
    if np.count_nonzero(counts) > 4 * DRAWS:
        draws = np.bincount(np.random.default_rng(seed).choice(hidden[0], DRAWS), minlength=graph.num_nodes)
    ranked = hidden[:, draws[hidden[0]] > 0]
    return graph, hidden, ranked, (draws / counts.clip(min=1))[ranked[0]]


def top_lists(graph, method, sources, k=10):
    def of_block(block):
        rows = rule_out(graph, block, np.negative(method(block).T, order="C"))
        for row, source in zip(rows, block):
            row[graph.neighbours(source)] = np.nan
        return np.argpartition(rows, k, axis=1)[:, :k].copy()

    width = baselines.block_width(graph.num_nodes)
    return np.vstack(parallel(of_block, np.split(sources, range(width, len(sources), width))))


def baseline_hits(data, name, seed):
    """Of each baseline, which ranked edges it has in its top 10. EASE comes in eight variants, solved more closely."""
    graph, _, ranked, _ = task(data, name, seed)
    known = baselines.Baselines(graph)
    methods = known.methods()
    methods |= {
        f"page_rank, {'along' if along else 'either way'}": partial(known.page_rank, steps=15, directed=along)
        for along in (False, True)
    }
    sources, row_of = np.unique(ranked[0], return_inverse=True)
    lists = {label: top_lists(graph, method, sources) for label, method in methods.items()}
    for loops, penalty in EASE_VARIANTS:
        ease, solved = baselines.Ease(known.matrix, penalty, loops, steps=20, probes=256), {}

        def plain(block, ease=ease, solved=solved):
            solved[block[0]] = (scores := ease(block)).astype(np.float16)
            return scores

        def with_reverse(block, solved=solved):
            return solved.pop(block[0]) + np.float32(baselines.REVERSE_BONUS) * (known.reverse(block) > 0)

        label = f"ease, {'A + I' if loops else 'A'}, λ {penalty}"
        lists[label] = top_lists(graph, plain, sources)
        lists[f"{label}, reverse"] = top_lists(graph, with_reverse, sources)
    return {
        label: np.flatnonzero((found[row_of] == ranked[1][:, None]).any(axis=1)).tolist()
        for label, found in lists.items()
    }


def are_in(pairs, edges):
    return np.isin(csr.pack(*pairs), csr.pack(*edges))


def calibration_gaps(confidence, is_true):
    """Mean confidence and the share that is true, in the top 100, in each tenth of the suggestions, and of the scale."""
    order = np.argsort(-confidence, kind="stable")
    tenths = [
        *np.array_split(order, 10),
        *(np.flatnonzero(np.minimum(confidence * 10 // 1, 9) == at) for at in range(10)),
    ]
    rows = [(confidence[some].mean(), is_true[some].mean(), len(some)) for some in [order[:100], *tenths] if len(some)]

    def excess(claimed, true, count):
        return abs(claimed - true) / max(0.1, 3 * np.sqrt(claimed * (1 - claimed) / count))

    worst = max(rows, key=lambda row: excess(*row))
    return {
        "top 100": "{:.2f} / {:.2f}".format(*rows[0]),
        "worst": "{:.2f} / {:.2f} of {}".format(*worst),
        "within": bool(excess(*worst) <= 1),
    }


def listed_gaps(embedding, hidden):
    pairs = unpack_pairs(embedding.columns["suggested"])
    found = {"suggestions": calibration_gaps(unpack(embedding.columns["confidence"])[1], are_in(pairs, hidden))}
    graph = embedding.graph
    sources = spaced(np.arange(graph.num_nodes), 500)
    rows = [(source, row) for source in sources for row in embedding.successors(graph.keys[source].as_py())]
    pairs = np.stack([[source for source, _ in rows], graph.nodes.find([row["node"] for _, row in rows], None)])
    return found | {
        "successors": calibration_gaps(np.array([row["probability"] for _, row in rows]), are_in(pairs, hidden))
    }


def ours(data, name, seed):
    graph, hidden, ranked, _ = task(data, name, seed)
    seconds, embedding = timed(lambda: gdbembed.train(graph))
    ranks = model_ranks(embedding.scorer, spaced(hidden, 2000), graph.plus(*hidden))
    reciprocal = (ranks <= 10) / ranks
    return {
        "hits": np.flatnonzero(are_in(ranked, unpack_pairs(embedding.columns["suggested"]))).tolist(),
        "reported": embedding.metrics["suggestions"]["hits_at_10"],
        "alone": [reciprocal.mean(), standard_error(reciprocal)],
        "calibration": listed_gaps(embedding, hidden),
        "seconds": {"all": seconds} | embedding.record.seconds,
    }


def compared(ranked, weights, hits, others):
    """Our Hits@10 against the best baseline's. The error is that of the ratio, with each source as one observation."""
    is_hit = {label: np.isin(np.arange(len(weights)), found) for label, found in {"ours": hits, **others}.items()}
    shares = {label: np.average(found, weights=weights) for label, found in is_hit.items()}
    best = max(others, key=shares.get)
    ratio = shares["ours"] / shares[best]
    residuals = np.bincount(ranked[0], weights * (is_hit["ours"] - ratio * is_hit[best]))
    error = np.linalg.norm(residuals) / (weights @ is_hit[best])
    return ratio, f"{shares['ours']:.3f} / {shares[best]:.3f} = {ratio:.2f} ± {error:.2f} ({best})"


def ranking(data, saved, seed):
    rows, ratios = [], []
    for name in GRAPHS:
        graph, _, ranked, weights = task(data, name, seed)
        found, others = saved(ours, data, name, seed), saved(baseline_hits, data, name, seed)
        headline, every = (
            compared(ranked, w, found["hits"], others) for w in (weights * are_absent(graph, ranked[::-1]), weights)
        )
        ratios.append([headline[0], every[0]])
        alone = "{:.3f} ± {:.3f}".format(*found["alone"])
        rows.append(
            {
                "graph": name,
                "headline": headline[1],
                "as reported": found["reported"],
                "all": every[1],
                "MRR@10 alone": alone,
            }
        )
    show("Hits@10 of suggestions / of the best baseline", rows)
    print("\nGeometric means of the ratios:", np.exp(np.log(ratios).mean(axis=0)).round(3))


def recall_at_20(data):
    """On LightGCN's split, as a mean over users."""
    graph, test = load(data, "gowalla.train"), table_of(data, "gowalla.test")
    edges = np.stack([graph.nodes.find(test[end], None) for end in ("src", "dst")])
    is_found = are_in(edges, unpack_pairs(gdbembed.train(graph, suggestions=20).columns["suggested"]))
    user = np.unique(edges[0], return_inverse=True)[1]
    recalls = np.bincount(user, is_found) / np.bincount(user)
    return {"Recall@20": recalls.mean(), "error": standard_error(recalls)}


def gowalla(data, saved, seed):
    show("gowalla", [saved(recall_at_20, data)])


def part_of(graph, edges):
    """The best-connected nodes, as many as have about so many edges among them."""
    place = np.argsort(np.argsort(-(graph.out_degree + graph.in_degree), kind="stable"))
    last = np.sort(np.maximum(place[graph.sources], place[graph.indices]))[edges]
    return graph.subgraph(place < last).compact()


def other_graph(data, name, seed):
    kind, _, size = name.partition(" ")
    if kind == "citations":
        return generators.citations(int(size), seed)
    if kind == "tree":
        return generators.tree(int(size), 3).reversed()
    return part_of(load(data, kind), int(size)) if size else load(data, kind)


def calibration_of(data, name, seed):
    graph, hidden = hide(other_graph(data, name, seed), seed)
    return listed_gaps(gdbembed.train(graph, "vbc-box", reach=False), hidden)


def calibration(data, saved, seed):
    others = [
        "citations 300",
        "citations 5000",
        "gene_ontology",
        "tree 3000",
        "wordnet_noun",
        "dream5_ecoli",
        "wordnet_mammal_closure",
    ]
    others += [f"{name} {edges}" for name in ("cora", "wikispeedia", "debian_depends") for edges in (250, 800, 2000)]
    found = {name: saved(ours, data, name, seed)["calibration"] for name in GRAPHS}
    found |= {name: saved(calibration_of, data, name, seed) for name in others}
    for kind in ("suggestions", "successors"):
        show(
            f"Mean confidence / share that is true, in {kind}",
            [{"graph": name, **gaps[kind]} for name, gaps in found.items()],
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ranking, gowalla, calibration)}
    parser = arguments(__doc__, parts)
    parser.add_argument("--seed", type=int, default=99, help="of the hidden edges; tune on any other")
    given = parser.parse_args()
    for part in given.parts or parts:
        parts[part](given.data, Saved("suggestions"), given.seed)
