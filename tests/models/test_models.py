"""What holds for every model."""

import numpy as np
import pytest

import gdbembed
from gdbembed import DivergedError, InputError, models
from gdbembed.engines.cpu import CpuEngine
from tests.support.graphs import communities, community_edges, graph_of
from tests.support.learning import UNTRAINED, precision
from tests.support.reference import FREE_CODES, PAIRS, assert_close, random_state

every_model = pytest.mark.parametrize("name", models.NAMES)


def lse(t, a, b):
    return t * np.logaddexp(a / t, b / t)


def by_the_paper(name, u, v, c):
    """Each energy as its source writes it, in NumPy, with none of the shared machinery."""
    softplus, norm = (lambda x: np.logaddexp(x, 0)), np.linalg.norm
    if "box" in name:
        tau, nu = ((u[t] + v[t]) / 2 if name == "t-box" else c[t] for t in ("tau", "nu"))
        overlap = -lse(tau, -u["hi"], -v["hi"]) - lse(tau, u["lo"], v["lo"])
        e = np.log(lse(nu, v["hi"] - v["lo"], 0)) - np.log(lse(nu, overlap, 0))
        return (
            min(c[f"code{j}"] @ e for j in range(3))
            if name == "gbc-box"
            else (u.get("code", 1) * v.get("code", 1) * e).sum()
        )
    x, y = u["point"], v["point"]
    if name == "vector":
        return softplus(-x @ v["target"])
    if name == "lorentzian":
        inner = x @ y - np.sqrt((x @ x + c["beta"]) * (y @ y + c["beta"]))
        return -2 * c["beta"] - 2 * inner + c["alpha"] * softplus(norm(x) - norm(y))
    if name == "cones":
        cos = (x @ y * (1 + x @ x) - x @ x * (1 + y @ y)) / (
            norm(x) * norm(x - y) * np.sqrt(1 + x @ x * (y @ y) - 2 * x @ y)
        )
        return max(0, np.arccos(cos) - np.arcsin(0.1 * (1 - x @ x) / norm(x)))
    if name == "euclidean":
        return softplus(norm(x - y) - c["gamma"])
    unit = np.arccos(x @ y) if name == "spherical" else np.arccosh(1 + 2 * norm(x - y) ** 2 / (1 - x @ x) / (1 - y @ y))
    return softplus(c["radius"] * unit - c["gamma"])


@every_model
def test_the_energy_is_the_published_formula(name):
    layout, state = random_state(name, 4, published=True)
    values = {key: np.float64(value) for key, value in (layout.unpack(state) | layout.model.constants()).items()}
    if name == "t-box":
        assert layout.model.constants() == {}
    with np.errstate(divide="ignore"):
        expected = np.array(
            [by_the_paper(name, *({f: values[f][n] for f in layout.fields} for n in pair), values) for pair in PAIRS.T]
        )
    found, finite = CpuEngine(layout, state).energy(*PAIRS), np.isfinite(expected)
    assert finite.sum() > 10 and (found[~finite] > 1e3).all()
    assert_close(found[finite], expected[finite], 1e-4)


@every_model
def test_every_model_learns_edges_that_its_init_does_not_hold(name):
    assert precision(name, 200, epochs=60) > precision(name, 200, **UNTRAINED) + 0.05


@every_model
def test_every_model_predicts_and_a_seed_fixes_it_at_any_thread_count(name):
    graph = graph_of([edge for edge in community_edges(1500, 8) if edge[0] < edge[1]])
    one, three = (gdbembed.train(graph, name, dim=12, epochs=6, threads=threads, device="cpu") for threads in (1, 3))
    assert one.metrics["auc"] > 0.85 and one.metrics == three.metrics
    assert all(np.array_equal(one.values[key], three.values[key]) for key in one.values)
    forward, backward = one.energy(graph.sources, graph.indices), one.energy(graph.indices, graph.sources)
    assert np.allclose(forward, backward) if one.model.symmetric else np.mean(forward < backward) > 0.5


@every_model
@pytest.mark.parametrize("rate", [100, 1e30])
def test_a_high_rate_gives_finite_numbers_or_an_error(name, rate):
    try:
        embedding = gdbembed.train(communities(), name, dim=12, epochs=10, learning_rate=rate, device="cpu")
    except DivergedError:
        assert rate > 100
    else:
        assert all(np.isfinite(value).all() for value in embedding.values.values())
        assert np.isfinite(embedding.probability(range(100), range(1, 101))).all()
        assert "lo" not in embedding.values or (embedding.values["lo"] <= embedding.values["hi"]).all()


@every_model
def test_a_budget_is_met_and_nearly_spent(name):
    for params in (12, 13, 100, 128):
        assert params - 4 < models.create(name, params=params).params_per_node <= params


@pytest.mark.parametrize("name", ["vbc-box", "gbc-box"])
def test_codes_end_as_bits_with_some_always_on(name):
    def codes(**options):
        embedding = gdbembed.train(
            communities(), name, dim=6, d_bin=5, epochs=10, code_penalty=0, suggestions=0, **options
        )
        return np.vstack([value for key, value in embedding.values.items() if key.startswith("code")])

    assert set(codes().ravel()) == {0, 1} and codes()[:, 0].all()
    assert len(set(codes(soft_codes=True).ravel())) > 2


@pytest.mark.parametrize("name", FREE_CODES)
def test_codes_that_leave_no_dimension_on_make_no_edge(name):
    layout, state = random_state(name, 4)
    for code in (value for key, value in layout.unpack(state).items() if key.startswith("code")):
        code[:] = 0
    assert CpuEngine(layout, state).energy(*PAIRS) == pytest.approx(20)


def test_wrong_options_are_named():
    for options, words in [
        ({"d_bin": 9}, "d_bin"),
        ({"k": 2}, "no option 'k'"),
        ({"params": 9}, "not both"),
        ({"tau": 0}, "tau"),
    ]:
        with pytest.raises(InputError, match=words):
            models.create("vbc-box", 8, **options)
    with pytest.raises(InputError, match="'vbc-box'"):
        models.create("vbcbox")
