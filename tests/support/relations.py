"""Made-up graphs with several relations, as lists of (source, relation, target)."""

import numpy as np
import pyarrow as pa

from gdbembed import Graph, models

MODELS = [name for name in models.NAMES if name != "cones"]  # that take relations


def graph_of_triples(triples, type_of=None, **options):
    src, rel, dst = zip(*triples)
    if not type_of:
        return Graph.from_edges(src, dst, rel=rel, **options)
    types = {"src_type": list(map(type_of, src)), "dst_type": list(map(type_of, dst))}
    return Graph.from_batches([pa.record_batch({"src": src, "dst": dst, "rel": rel} | types)], **options)


def patterns(people=300, seed=0):
    """`married` is symmetric, `teaches` one-way, `learns_from` its inverse, and `citizen` is `lives_in` and then `part_of`."""
    random = np.random.default_rng(seed)
    names = [f"p{i}" for i in range(people)]
    city = dict(zip(names, random.integers(20, size=people)))
    triples = [(f"city{i}", "part_of", f"land{i % 8}") for i in range(20)]
    triples += [(name, "lives_in", f"city{at}") for name, at in city.items()]
    triples += [(name, "citizen", f"land{at % 8}") for name, at in city.items()]
    for a, b in random.permutation(names).reshape(-1, 2).tolist():
        triples += [(a, "married", b), (b, "married", a)]
    for a, b in {tuple(sorted(random.choice(people, 2, replace=False))) for _ in range(people)}:
        triples += [(names[a], "teaches", names[b]), (names[b], "learns_from", names[a])]
    return sorted(triples)


def films(count=60, seed=0):
    """Troupes of actors make films with their own director, who has written most of them. Actors have one birthplace."""
    random = np.random.default_rng(seed)
    triples = []
    for film in range(count):
        troupe = film % (count // 5)
        triples += [(f"person {8 * troupe + 1 + i}", "ACTED_IN", f"film {film}") for i in random.permutation(7)[:4]]
        triples += [
            (f"person {8 * troupe}", rel, f"film {film}") for rel in ("DIRECTED", "WROTE")[: 1 + (film % 5 > 0)]
        ]
    people = sorted({src for src, _, _ in triples})
    triples += [(person, "BORN_IN", f"town {int(person.split()[1]) // 8 % 5}") for person in people]
    return triples + [(people[i], "SPOUSE", people[i + 1]) for i in range(0, len(people) - 1, 3)]


def kind(key):
    return key.split()[0]
