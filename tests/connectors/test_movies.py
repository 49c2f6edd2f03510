"""The manual's walk through Movies, on a made-up graph with that one's labels, properties, types and constraints."""

import re
import shlex
from pathlib import Path

import gdbembed
from tests.support.databases import with_printed_queries
from tests.support.relations import films

PAGE = (Path(__file__).parents[2] / "docs/guides/knowledge-graph.md").read_text()
OURS = {"The Matrix": "film 12", "Keanu Reeves": "person 1"}
UNWRITTEN = "person 0", "DIRECTED", "film 12"


def load(store):
    triples = [triple for triple in films(30) if triple[2].startswith("film") and triple != UNWRITTEN]
    triples += [("person 70", "DIRECTED", f"film {film}") for film in (1, 7, 19)]
    triples += [(f"person {50 + film % 3}", "PRODUCED", f"film {film}") for film in range(0, 30, 2)]
    triples += [(f"person {60 + film % 3}", "REVIEWED", f"film {film}") for film in range(0, 28, 4)]
    triples += [("person 60", "FOLLOWS", "person 61"), ("person 62", "FOLLOWS", "person 61")]
    store.run("CREATE CONSTRAINT FOR (p:Person) REQUIRE p.name IS UNIQUE")  # and Movie has none, as in older releases
    for rel in {rel for _, rel, _ in triples}:
        target = "Person {name: e[2]}" if rel == "FOLLOWS" else "Movie {title: e[2]}"
        link = f"UNWIND $edges AS e MERGE (a:Person {{name: e[0]}}) MERGE (b:{target}) CREATE (a)-[:{rel}]->(b)"
        store.run(link, edges=[triple for triple in triples if triple[1] == rel])
    store.run("MATCH (p:Person) SET p.born = 1950 + size(p.name)")
    store.run("MATCH (m:Movie) SET m.released = 1985 + toInteger(substring(m.title, 5)), m.tagline = 'See ' + m.title")
    store.run("MATCH ()-[r:ACTED_IN]->() SET r.roles = ['A part']")


def test_the_walk_runs_in_neo4j(neo4j_store, cli):
    load(neo4j_store)
    before, printed = neo4j_store.everything(), {}
    names = OURS | {"bolt://localhost:7687": neo4j_store.address}
    for language, block in re.findall(r"```(sh|cypher)\n(.*?)```", PAGE, re.DOTALL):
        if language == "cypher":
            with gdbembed.connect(neo4j_store.address) as db:
                assert neo4j_store.run(with_printed_queries(db, block), k=3, rel="DIRECTED", incoming=True), block
            continue
        for line in block.splitlines():
            printed[line] = cli(*(names.get(word, word) for word in shlex.split(line)[1:]), text=True)
            assert "Nothing found" not in printed[line]
    (directors,) = (text for line, text in printed.items() if "--rel DIRECTED" in line)
    first, reason = directors.splitlines()[1:3]
    assert first.startswith("person 0 ") and "(person 0)-[" in reason and "(film 12). Of " in reason
    assert neo4j_store.everything()[:2] == before[:2]
