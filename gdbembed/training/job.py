"""What one `train`, `select` or `refresh` was asked for, and what it may use."""

from dataclasses import dataclass, replace

from gdbembed.engines import devices
from gdbembed.graph.graph import Graph
from gdbembed.graph.nodes import Nodes
from gdbembed.graph.pairs import no_pairs
from gdbembed.models.core.base import Model
from gdbembed.runtime.errors import InputError, not_found
from gdbembed.runtime.progress import Progress, Stopwatch, log, silent
from gdbembed.runtime.ranks import Ranks
from gdbembed.sampling.periods import Timeline
from gdbembed.sampling.split import GivenSplitter, RandomSplitter, Splitter
from gdbembed.settings import Settings
from gdbembed.training import memory

TOO_FEW = "The last two periods have too few new pairs to measure on"


@dataclass(frozen=True)
class Job:
    graph: Graph  # the nodes that have an edge, which are all that training sees
    all_nodes: Nodes  # as they were given
    settings: Settings
    splitter: Splitter
    device: str
    threads: int | None
    ranks: Ranks | None
    progress: Progress
    seconds: Stopwatch
    timeline: Timeline | None = None  # if the edges that come next are to be predicted; `splitter` is then unused
    whole: Graph | None = None  # where nodes have text or features: the graph, with those that have nothing else

    @staticmethod
    def create(
        graph: Graph,
        settings: Settings,
        *,
        device: str = "auto",
        threads: int | None = None,
        ranks: Ranks | None = None,
        progress: Progress = silent,
        seconds: Stopwatch | None = None,
    ) -> "Job":
        if not len(graph.rows.indices):
            ignored = sum(graph.ignored.values())
            cause = f", once {ignored:,} loops and broken rows are left out" if ignored else ""
            raise InputError(f"The graph has no edges{cause}.")
        if threads is not None and threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}.")
        if settings.target == "reach" and (device not in ("auto", "cpu") or not graph.directed):
            raise InputError("--target reach needs a directed graph, and trains on the CPU.")
        if graph.content and (settings.target == "reach" or not settings.has_model):
            raise InputError(
                "--target reach and --model none go by paths alone. Give --no-content, and no --text or --features."
            )
        if not (settings.has_model or settings.reach):
            raise InputError("With --model none and --no-reach there is nothing to publish.")
        if settings.target == "reach" and ranks:
            raise InputError("--target reach trains in one process. Run it without torchrun.")
        if settings.rank_targets and (device not in ("auto", "cpu") or ranks or graph.is_relational):
            raise InputError("--rank-targets trains on the CPU, in one process, on a graph with one relation.")
        if settings.predict and not settings.predicted(graph.relation_names):
            raise not_found("relation", settings.predict[0], graph.relation_names)
        if settings.target == "reach" and graph.is_relational:
            log.info("A path may use any relation, so they are merged")
            graph = graph.merged()
            settings = replace(settings, predict=())
        compact = graph.compact()
        return Job(
            graph=compact,
            all_nodes=graph.nodes,
            settings=settings,
            splitter=RandomSplitter(settings.holdout if settings.target == "edges" else 0, settings.seed),
            device="cpu" if settings.target == "reach" or settings.rank_targets else devices.resolve(device),
            threads=threads,
            ranks=ranks,
            progress=progress,
            seconds=Stopwatch() if seconds is None else seconds,
            timeline=_timeline(compact, settings),
            whole=graph.with_cold() if graph.content else None,
        )

    def before_the_test(self) -> "Job":
        """What a model is chosen on. With times, that is the graph up to the validation period, and its new pairs."""
        if not self.timeline:
            return self
        period = self.timeline.period(self.graph, 1)
        graph, splitter = (
            period.past.plus(*period.held_out),
            GivenSplitter(period.held_out, no_pairs(), period.past.nodes),
        )
        return replace(self, graph=graph, all_nodes=graph.nodes, splitter=splitter, timeline=None)

    @property
    def predicted(self) -> list[int]:
        return self.settings.predicted(self.graph.relations)

    def seen_by(self, model: Model) -> Graph:
        return self.graph.undirected() if model.symmetric else self.graph

    def with_room_for(self, model: Model, frees_edges: bool = False) -> "Job":
        """The job, with its edges in files if it needs that. One that cannot fit even so is refused.

        `frees_edges` says that nobody keeps the copy of the edges that is in memory.
        """
        table = sum(column.nbytes for column in self.graph.table.columns.values()) if self.graph.table else 0
        held = 0 if frees_edges or self.graph.mapped else self.graph.indices.nbytes + table
        must_spill = memory.must_spill(
            memory.Size.of(self.whole or self.graph), model, self.settings, self.ranks, held=held
        )
        if self.graph.mapped or not must_spill:
            return self
        log.info("The edges do not fit in memory beside the model, so they go to memory-mapped files")
        return replace(self, graph=self.graph.spilled(), whole=self.whole and self.whole.spilled())


def _timeline(graph: Graph, settings: Settings) -> Timeline | None:
    if not settings.has_model:
        return None
    can_forecast = graph.has_times and settings.holdout and settings.target == "edges"
    predicted = settings.predicted(graph.relations)
    timeline = Timeline.of(graph, settings.holdout, settings.horizon, predicted) if can_forecast else None
    if not timeline and (settings.horizon or settings.repeats):
        cause = TOO_FEW if can_forecast else "They need edges with times, from --time, and a holdout above 0"
        raise InputError(f"A horizon and repeats are checked on the last periods. {cause}.")
    if can_forecast and not timeline:
        log.warning(f"{TOO_FEW}, so edges are held out at random")
    return timeline
