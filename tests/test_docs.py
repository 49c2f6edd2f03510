"""The manual against the code. Run this file as a script to write docs/cli.md again."""

import re
from pathlib import Path

import torch
import typer.main
from gdbembed_cli.app import app
from gdbembed_cli.main import run  # noqa: F401 (registers the commands)

import gdbembed
from gdbembed import models
from gdbembed.evaluation.metrics import auc
from gdbembed.storage.queries import QUERIES

ROOT = Path(__file__).parents[1]


def cli_reference():
    commands = typer.main.get_command(app).commands

    def row(parameter):
        names = (
            " / ".join([*parameter.opts, *parameter.secondary_opts])
            if parameter.opts[0].startswith("-")
            else parameter.name.upper()
        )
        default = (
            f" Default: {parameter.default}."
            if parameter.default not in (None, False) and not parameter.required
            else ""
        )
        return f"| `{names}` | {parameter.help}{default} |"

    rows = {name: [row(parameter) for parameter in command.params] for name, command in commands.items()}
    common = [line for line in rows["status"] if line in rows["rollback"]]
    graph = [row(p) for p in commands["train"].params if getattr(p, "rich_help_panel", None) == "Graph"]
    table = "| Option | Meaning |\n|---|---|\n".__add__
    parts = [
        "# Commands\n\nGenerated from the commands' own help, by `python -m tests.test_docs`.",
        "Exit status: 0 done, 1 failed, 2 wrong usage or input, 3 rejected by the quality gate, 4 another run holds the lock.",
        "## Every command that names an embedding\n\n" + table("\n".join(common)),
        "## The graph, for inspect, train and select\n\n" + table("\n".join(graph)),
    ]
    for name, command in commands.items():
        own = [line for line in rows[name] if line not in common + graph]
        about = re.sub(r"Example: (.*)", r"    \1", command.help)
        parts.append(f"## {name}\n\n{about}" + ("\n\n" + table("\n".join(own)) if own else ""))
    return "\n\n".join(parts) + "\n"


def test_the_cli_reference_is_current():
    assert (ROOT / "docs/cli.md").read_text() == cli_reference()


def test_every_model_query_and_public_name_is_documented():
    for page, names in {"models": models.NAMES, "queries": QUERIES, "python": gdbembed.__all__}.items():
        text = (ROOT / f"docs/{page}.md").read_text()
        assert [name for name in names if not re.search(rf"`(gdbembed\.)?{name}\b", text)] == []


def test_every_query_has_a_recipe_in_both_languages():
    page = "".join(path.read_text() for path in [ROOT / "docs/cookbook.md", *ROOT.glob("docs/guides/*.md")])
    assert {*re.findall(r"embedding_(\w+)", page)} & {*re.findall(r"queries DB (\w+)", page)} == QUERIES.keys()


def test_every_link_leads_to_a_page_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}

    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, path, anchor)


def test_the_python_page_runs(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    cli("demo")
    names = {}
    torch.manual_seed(0)
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL):
        exec(block, names)
    assert names["loss"].isfinite() and names["version"] == 2
    guess, private = (names[name].detach()[~names["seen"]].numpy() for name in ("guess", "private"))
    assert auc(-guess[private == 1], -guess[private == 0]) > 0.7


def test_the_relations_page_runs():
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/relations.md").read_text(), re.DOTALL)[1], names)
    assert [(row["node"], row["rel"]) for row in names["rows"]] == [("director 0", "DIRECTED")]


def test_the_time_page_runs():
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/time.md").read_text(), re.DOTALL)[1], names)
    assert len(names["rows"]) == 5 and all(row["node"] > 1090 for row in names["rows"])


if __name__ == "__main__":
    (ROOT / "docs/cli.md").write_text(cli_reference())
