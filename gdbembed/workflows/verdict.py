"""What an embedding's figures come to, in sentences and rows."""

from datetime import UTC, datetime, timedelta
from typing import Any

from gdbembed.runtime.spans import in_words
from gdbembed.storage.manifest import Manifest

CLEAR = 3  # standard errors by which a figure must pass chance to count as learned
BASELINES = {
    "in_degree": "popularity",
    "reverse": "linking back",
    "adamic_adar": "Adamic-Adar",
    "walk": "a random walk",
    "rules": "path rules",
    "item_knn": "item-kNN",
    "page_rank": "personalised PageRank",
    "svd": "truncated SVD",
    "ease": "EASE",
    "ease_reverse": "EASE with linking back",
    "recent_popularity": "recent popularity",
    "decayed_ease": "EASE on decayed weights",
    "most_often": "what happened most often",
    "often_of_late": "what happened often of late",
}


def verdict_on(manifest: Manifest[Any]) -> str:
    if not manifest.settings.has_model:
        return "No model was trained, so there are only the queries about paths and cycles."
    return verdict(manifest.metrics, manifest.baselines)


def verdict(metrics: dict[str, Any], baselines: dict[str, dict[str, Any]] | None) -> str:
    if "reach_f1" in metrics:
        return f"The model tells which nodes a path joins with an F1 of {metrics['reach_f1']:.3f}."
    if "auc" not in metrics and "link_backs" in metrics:
        return "Every hidden edge had its reverse in training, so nothing shows what else the model can predict."
    if "auc" not in metrics:
        return "No edges were held out, so nothing shows how well the model predicts."
    listed = metrics.get("suggestions", metrics)
    chance = metrics.get("chance_hits_at_10", 0)
    model_learned = metrics["auc"] - CLEAR * metrics["auc_error"] > 0.5
    lists_learned = listed["hits_at_10"] - CLEAR * listed.get("hits_at_10_error", 0) > chance
    if not model_learned and not lists_learned:
        return "The model has learned nothing useful: it finds hidden edges no better than chance."

    what = "the top 10 suggestions" if "suggestions" in metrics else "the model's top 10"
    end = "one of its ends, taken at random," if "relations" in metrics else "its source"
    edge = "An edge of the last period" if "period" in metrics else "A hidden edge"
    sentence = f"{edge} was in {what} for {end} {_share(listed)} of the time"
    if baselines:
        best = max(baselines, key=lambda name: baselines[name].get("hits_at_10", 0))
        sentence += f", against {_share(baselines[best])} for the best baseline, {BASELINES[best]}"
    elif chance:
        sentence += f", against {_percent(chance)}% by chance"
    return sentence + ("." if model_learned else "; the model itself has learned nothing useful.")


def _percent(share: float) -> str:
    return f"{100 * share:.0f}" if share >= 0.0095 else f"{100 * share:.1g}" if share >= 1e-6 else "0"


def _share(figures: dict[str, Any]) -> str:
    error = figures.get("hits_at_10_error")  # which format 1 lacks
    return f"{_percent(figures['hits_at_10'])}%" + (f" (± {_percent(error)})" if error else "")


def relation_rows(metrics: dict[str, Any], baselines: dict[str, dict[str, Any]] | None) -> list[dict[str, Any]]:
    """A row for each measured relation, most test edges first, with each method's Hits@10 on all of them."""
    methods = {name: metrics[name] for name in ("suggestions",) if name in metrics} | {"embedding": metrics}
    methods |= {BASELINES[name]: figures for name, figures in (baselines or {}).items()}
    rows = []
    for relation, own in metrics.get("relations", {}).items():
        row = {"relation": relation, "test edges": sum(part["held_out_edges"] for part in _parts(own))}
        for method, figures in methods.items():
            parts = _parts(figures["relations"][relation])
            row[method] = sum(part["hits_at_10"] * part["held_out_edges"] for part in parts) / row["test edges"]
        rows.append(row)
    return sorted(rows, key=lambda row: -row["test edges"])


def _parts(figures: dict[str, Any]) -> list[dict[str, Any]]:
    return [part for part in (figures, figures.get("link_backs", {})) if "hits_at_10" in part]


def period_facts(metrics: dict[str, Any]) -> dict[str, str]:
    """Nothing for a version that is no forecast."""
    if not (period := metrics.get("period")):
        return {}

    def moment(time: float) -> str:
        if not period["has_dates"]:
            return f"{time:.15g}"
        return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=time):%Y-%m-%d %H:%M}".removesuffix(" 00:00")

    horizon = in_words(metrics["horizon"]) if period["has_dates"] else f"{metrics['horizon']:g}"
    return {
        "last period": f"after {moment(period['after'])}, up to {moment(period['until'])}",
        "unknown ends": f"{period['unknown_share']:.0%} of its new edges had an end with no earlier edge, and are left out",
        "horizon": f"a confidence is the chance of the edge within {horizon}",
    }


def track_record(manifest: Manifest[Any]) -> list[dict[str, Any]]:
    """A row for each refresh that scored the version before it, oldest first."""
    scored = (version for version in manifest.versions if version.arrivals)
    return [{"scored_by": version.version, "at": version.published, **(version.arrivals or {})} for version in scored]


def record_rows(record: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The track record under headings for people, latest first."""
    headings = {"at": "refresh", "edges": "edges arrived", "unknown_share": "unknown end", "hits_at_10": "Hits@10"}
    headings |= {"hits_at_10_error": "±", "reported_hits_at_10": "reported", "confidence": "top 200: confidence"}
    headings |= {"came_true": "came true", "horizons": "in horizons"}
    present = [name for name in headings if any(row.get(name) is not None for row in record)]
    return [{headings[name]: row.get(name) for name in present} for row in reversed(record)]
