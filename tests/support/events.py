"""Made-up rows with times."""

import numpy as np

from gdbembed import Graph

USERS, ITEMS, TASTES, DAYS = 300, 400, 5, 110


def shopping(seed=0, rows_a_day=60):
    """Users, items and days. A user keeps to one taste. In each taste a few items are in fashion, and that moves on."""
    random = np.random.default_rng(seed)
    day = np.sort(random.uniform(0, DAYS, DAYS * rows_a_day))
    keenness = 1 / np.arange(5, 5 + USERS)
    user = random.choice(USERS, len(day), p=keenness / keenness.sum())
    place = (day / 2 + random.normal(0, 4, len(day))).astype(int) % (ITEMS // TASTES)
    return user, USERS + place * TASTES + user % TASTES, day


def until(day, src, dst, time, **options):
    return Graph.from_edges(src[time <= day], dst[time <= day], time=time[time <= day], **options)


def pairs_between(after, last, src, dst, time):
    is_then = (time > after) & (time <= last)
    return set(zip(src[is_then].tolist(), dst[is_then].tolist()))


def suggested(embedding):
    """Each stored pair of keys, with its confidence."""
    keys = embedding.graph.keys.to_pylist()
    lists = zip(keys, embedding.columns["suggested"].to_pylist(), embedding.columns["confidence"].to_pylist())
    return {(src, keys[dst]): chance for src, *entries in lists for dst, chance in zip(*entries)}


def visits():
    """The same shop with relations. Two days before most purchases the item is viewed, and each item has an undated kind."""
    user, item, day = shopping()
    viewed, items = np.arange(len(day)) % 4 > 0, np.unique(item)
    parts = [
        (user, item, np.full(len(day), "BOUGHT"), day),
        (user[viewed], item[viewed], np.full(viewed.sum(), "VIEWED"), day[viewed] - 2),
        (items, 1000 + items % TASTES, np.full(len(items), "IS_A"), np.full(len(items), np.nan)),
    ]
    return dict(zip(("src", "dst", "rel", "time"), map(np.concatenate, zip(*parts))))
