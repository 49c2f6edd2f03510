"""What the gate of `refresh` does with corrupted graphs and with honest changes, through a DuckDB file."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

import gdbembed
from benchmarks.common import Saved, arguments, show, table_of
from gdbembed.workflows import jobs

GRAPHS = {  # with their graph options. Where rows have a time, they arrive in its order
    "online_retail": {"src_type": "customer", "dst_type": "product"},
    "bitcoin_alpha": {},
    "flight_routes": {},
    "cora": {},
}


def changes(rows, random):
    """By name, the states that the table goes through, from the first 10/11 of its rows."""
    start = len(rows) * 10 // 11
    first, step = rows[:start], (len(rows) - start) // 30

    def with_targets(share, targets):
        changed = first.copy()
        chosen = random.random(start) < share
        changed[chosen, 1] = random.choice(targets, chosen.sum())
        return changed

    pair = np.unique(first, axis=0, return_inverse=True)[1]
    luck = random.random(pair.max() + 1)[pair]  # the rows of one pair go together
    drip = with_targets(1, np.unique(first[:, 1]))[random.permutation(start)]
    return first, {
        "15% random targets": [with_targets(0.15, np.unique(first[:, 1]))],
        "15% shuffled targets": [with_targets(0.15, first[:, 1])],
        "3% random rows, 8 times": [np.vstack([first, drip[: turn * start * 3 // 100]]) for turn in range(1, 9)],
        "three losses of 20%": [first[luck < 0.8**turn] for turn in (1, 2, 3)],
        "10% of growth": [rows],
        "30 honest refreshes": [rows[turn * step // 2 : start + turn * step] for turn in range(1, 31)],
    }


def outcomes(data, name):
    table, random = table_of(data, name), np.random.default_rng(0)
    order = np.argsort(table["time"], kind="stable") if "time" in table.column_names else random.permutation(len(table))
    ends = np.column_stack([table[end].to_numpy().astype(str) for end in ("src", "dst")])[order]
    first, histories = changes(np.unique(ends, return_inverse=True)[1].reshape(ends.shape), random)

    def load(db, rows):
        return db.import_edges(pa.table(list(rows.T.copy()), ["src", "dst"]), replace=True)

    found = {}
    with tempfile.TemporaryDirectory() as folder:
        with gdbembed.connect(Path(folder, "first.duckdb")) as db:
            jobs.train(
                db,
                source=load(db, first) | GRAPHS[name],
                settings={"model": "vbc-box", "suggestions": 0, "reach": False},
            )
        for label, states in histories.items():
            with gdbembed.connect(shutil.copy(Path(folder, "first.duckdb"), Path(folder, "copy.duckdb"))) as db:
                for turn, rows in enumerate(states, 1):
                    load(db, rows)
                    if (result := gdbembed.refresh(db))["outcome"] == "rejected":
                        found[label] = f"rejected at {turn}: {result['reason'].partition('. ')[0]}"
                        break
                else:
                    found[label] = "published; noise {noise:.3f}, AUC lost {auc_lost:.3f}".format(
                        **db.published()["reference"]
                    )
    return found


if __name__ == "__main__":
    given, saved = arguments(__doc__).parse_args(), Saved("gate")
    for name in GRAPHS:
        show(name, [{"change": label, "outcome": text} for label, text in saved(outcomes, given.data, name).items()])
