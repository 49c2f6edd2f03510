"""The next embedding of a changed graph, by a warm start or a cold one."""

from dataclasses import replace

import numpy as np

from gdbembed.embedding import Embedding
from gdbembed.engines.scorer import Scorer
from gdbembed.evaluation.base_rates import with_base_rates
from gdbembed.evaluation.metrics import pair_wins, standard_error
from gdbembed.graph.change import Change, RelationChange
from gdbembed.graph.graph import Graph
from gdbembed.graph.pairs import Pairs, sample_edges
from gdbembed.models.core.base import Model
from gdbembed.record import TrainingRecord
from gdbembed.sampling.non_edges import uniform_negatives
from gdbembed.selection.candidates import ties
from gdbembed.selection.search_space import BOXES, SPACES, model_with_content
from gdbembed.selection.selector import Search
from gdbembed.suggestions.renewing import STALEST, Renewal
from gdbembed.suggestions.suggester import Suggester, Suggestions
from gdbembed.training.job import Job
from gdbembed.training.warm import WarmStart
from gdbembed.workflows.gate import COMPARED, Gate, Loss
from gdbembed.workflows.measure import EvalResult, carried_forward, figures, measure
from gdbembed.workflows.pipeline import train_model
from gdbembed.workflows.postprocess import build_embedding
from gdbembed.workflows.relational_renew import warm_with_relations
from gdbembed.workflows.select import Selection
from gdbembed.workflows.suggest import columns_of, finish, suggest, suggest_again, teach, wants_suggestions
from gdbembed.workflows.track_record import arrivals
from gdbembed.workflows.train import by_settings, with_relations

FAR = 0.35  # the share of edges changed since the last cold start that calls for another
FEWEST_TO_SPARE = 5000  # nodes. A smaller graph renews every list, which takes about a second


def renew(job: Job, last: Embedding, gate: Gate | None = None) -> Embedding:
    """The model stays the same. A gate may raise `Rejected`; without one, the new version is its own reference."""
    change = Change.between(last.graph, job.graph)
    with job.seconds("measure"):
        arrived = arrivals(last, change)
    if last.graph.content:  # its cold nodes are placed afresh
        last = last.with_nodes(last.graph.compact().nodes)
        change = Change.between(last.graph, job.graph)
    record = last.record
    if last.graph.is_relational != job.graph.is_relational:  # which calls for another model
        embedding = by_settings(job).with_record(change=change.summary() | {"start": "cold", "drift": 0.0})
        return gate.without_figures().check_quality(embedding, [], {}) if gate else embedding
    if gate:
        with job.seconds("measure"):
            gate.check_edges(change, job.settings.seed)
    drift = change.share + _drift(record)
    can_warm = record.hyperparameters.goal == "predict"
    has_failed = gate and arrived and gate.is_far_below_the_record(arrived)
    has_more = job.graph.has_strengths or job.graph.content  # than `change` counts
    is_changed = job.graph.fingerprint != last.graph.fingerprint if has_more else change.share > 0
    if can_warm and is_changed and drift < FAR and not has_failed and _has_current_ranker(job, last):
        if isinstance(change, RelationChange):
            embedding, losses = warm_with_relations(job, last, change, _renewal(job, last, change))
        else:
            embedding, losses = _warm(job, last, change)
        how = {"start": "warm", "drift": drift}
    else:
        embedding, losses = _cold(job, last, choose_again=drift >= FAR), []
        how = {"start": "cold", "drift": 0.0}
    embedding = embedding.with_record(change=change.summary() | how, reference=None, arrivals=arrived)
    if gate and record.is_forecast != embedding.record.is_forecast:
        return gate.without_figures().check_quality(embedding, [], {})
    return gate.check_quality(embedding, losses, record.metrics) if gate else embedding


def _has_current_ranker(job: Job, last: Embedding) -> bool:
    """Whether it reads the features that this graph gives and, with times, was taught at most a period ago."""
    if last.graph.has_strengths != job.graph.has_strengths or last.record.is_forecast != bool(job.timeline):
        return False
    if bool(last.graph.content) != bool(job.graph.content):
        return False
    if not job.timeline:
        return True
    period = last.metrics["period"]
    return bool(abs(job.timeline.cuts[0] - period["until"]) <= period["until"] - period["after"])


def _warm(job: Job, last: Embedding, change: Change) -> tuple[Embedding, list[Loss]]:
    """The last cold start's figures are carried forward. Those from the new edges are another kind, under `new_edges`.

    With times there are none of those, since half of the new edges would give the other half away.
    """
    warm = WarmStart(job, last, change)
    renewal = _renewal(job, last, warm.change)
    suggester, suggestions = _suggestions(job, last, warm.graph, renewal) if wants_suggestions(job) else (None, None)
    losses = []
    held_out = {}
    metrics = carried_forward(last.metrics)
    if not job.timeline and (split := warm.split()):
        with job.seconds("train"):
            scorer = warm.train("Training", split.training).scorer(warm.graph)
        listed = suggest(job, suggester, split.training, np.unique(split.test[0])) if suggester else None
        with job.seconds("measure"):
            metrics["new_edges"] = figures([measure(job, scorer, split, listed)])
        losses.append(_auc_lost(warm, scorer, split.test))
        held_out = {"validation": split.validation, "test": split.test}
        del scorer, split  # the refit needs their memory
    with job.seconds("train"):
        state = warm.train("Refitting" if losses else "Training", warm.graph)
    losses.append(_auc_lost(warm, state.scorer(warm.graph), sample_edges(warm.graph, COMPARED, warm.random)))
    offsets = with_base_rates(state.scorer(warm.graph), warm.graph).offsets
    record = replace(last.record, ranker=suggester.to_json() if suggester else None)
    result = EvalResult(metrics, last.calibration, last.record.baselines, held_out, offsets)
    parameters, columns = state.engine.host_state(), columns_of(job, suggestions)
    return build_embedding(job, last.model, parameters, record, result, columns, renewal), losses


def _renewal(job: Job, last: Embedding, change: Change) -> Renewal | None:
    """None if every list is due. With times or content, a list ages even if no edge near it changes."""
    has_lists = wants_suggestions(job) and last.record.ranker
    lists_age = job.graph.has_times or job.graph.content
    if not has_lists or lists_age or job.graph.num_nodes < FEWEST_TO_SPARE or change.share >= STALEST:
        return None
    if job.graph.relations != last.graph.relations:  # which the lists know by their numbers
        return None
    return Renewal.of(change, last.columns, _drift(last.record))


def _drift(record: TrainingRecord) -> float:
    return float(record.change["drift"]) if record.change else 0.0


def _suggestions(job: Job, last: Embedding, graph: Graph, renewal: Renewal | None) -> tuple[Suggester, Suggestions]:
    if not last.record.ranker:
        return finish(job, teach(job, graph), graph)
    suggester = Suggester.from_json(last.record.ranker)
    return suggester, suggest_again(job, suggester, graph, renewal)


def _auc_lost(warm: WarmStart, scorer: Scorer, edges: Pairs) -> Loss:
    """By how much the new model is worse than the last, on those of these edges that both can score; and the error."""
    before = warm.change.before
    non_edges = uniform_negatives(warm.graph, COMPARED, warm.random)
    edges, non_edges = (pairs[:, (before[pairs] >= 0).all(axis=0)] for pairs in (edges, non_edges))
    if not edges.size or not non_edges.size:
        return 0.0, 0.0
    old_wins = pair_wins(warm.last.scorer.energy(before[edges]), warm.last.scorer.energy(before[non_edges]))
    gap = old_wins - pair_wins(scorer(edges), scorer(non_edges))
    return float(gap.mean()), standard_error(gap)


def _cold(job: Job, last: Embedding, choose_again: bool) -> Embedding:
    settings = last.settings
    can_choose = settings.target == "edges" and settings.holdout and not settings.options and not last.model.relations
    if (
        choose_again
        and can_choose
        and not model_with_content(settings, job.graph)
        and last.model.name in SPACES + BOXES
    ):
        return _chosen_again(job, last.model)
    return train_like(job, last.model, last.record).with_record(advice=last.record.advice)


def train_like(job: Job, model: Model, record: TrainingRecord) -> Embedding:
    """From scratch, and from the same kind of init as the version that has this record."""
    if bool(model.relations) != job.graph.is_relational:
        return by_settings(job)
    if model.relations:
        return with_relations(job, model.with_relations(len(job.graph.relations)))
    if record.init == "dnml":
        only = Selection.of(job, Search([model.name], [model.dim]))
        return only.best.with_record(selection=None)  # nothing was chosen
    return train_model(job, model)


def _chosen_again(job: Job, model: Model) -> Embedding:
    """The size is chosen again, unless the user fixed it. If another model would do better, that is only advice."""
    overall = Selection.of(job, Search(SPACES if model.symmetric else BOXES))
    rival = overall.chosen
    if rival.model.name == model.name:
        return overall.best
    own = Selection.of(job, Search([model.name]))
    if not rival.scores or ties(own.chosen, rival, "auc" if model.symmetric else "mrr"):
        return own.best
    name = rival.model.name
    return own.best.with_record(advice=f"{name} would now predict better: run `gdbembed train --model {name}`")
