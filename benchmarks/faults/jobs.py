"""The work that faults strike: how each job starts, what it has acknowledged, and which command finishes it."""

from __future__ import annotations

import functools
import shutil
import time
from collections.abc import Collection, Sequence
from pathlib import Path

import tracekit
from benchmarks.faults import invariants, journal, sender, victim, workload
from benchmarks.faults.invariants import STORE, Snapshot, require, same, snapshot
from benchmarks.faults.process import Process
from benchmarks.faults.webhook import Webhook
from benchmarks.faults.workload import NEW, OLD
from tracekit.record.inbox import Inbox, encode_span

NO_DRAIN = {"TRACEKIT_DRAIN": "false"}
_OLD_TRACES = frozenset(map(workload.trace_id, OLD))
_SYNC = "tracekit.store.drain.once:sync"


class Job:
    """By default a command, on a store that holds the old runs and their labels."""

    window = _SYNC
    targets: tuple[str, ...] = ("parent",)  # whom to kill, in turn: "parent", "child" or "all"
    room, file_room = 6_000_000, 3_500_000  # about the bytes that it needs in all, and in one file
    only_records = False  # It writes the inbox, needs no lock, and may exit before the store has it all.
    ends_with: Sequence[int] = range(NEW.stop)  # the runs in the store

    def __init__(self, home: Path) -> None:
        self.home, self.template = home, home / "template"
        self.template.mkdir(parents=True)
        self.prepare(tracekit.open(self.template / STORE))
        self.before = snapshot(self.template) if (self.template / STORE).exists() else None

    def prepare(self, store: tracekit.Store) -> None:
        store.ingest(self.log("old", OLD), set={"variant": "old"})
        store.label(workload.trace_id(OLD[0]), success=False)

    def log(self, name: str, runs: range) -> Path:
        path = self.home / f"{name}.jsonl"
        if not path.exists():
            path.write_bytes(workload.log(runs))
        return path

    def arguments(self) -> list[object]:
        return ["sync"]

    def start(self, folder: Path, variables: dict[str, str]) -> Process:
        return Process(
            "victim", self.window, *self.arguments(), "--db", STORE, folder=folder, variables=variables
        )

    def was_refused(self, process: Process) -> bool:
        """Whether it said that it could not do all the work."""
        return process.wait() != 0

    def check_remains(self, found: Snapshot) -> None:
        """Before any other command has run."""
        assert self.before
        same(found, self.before, _OLD_TRACES)

    def finish(self, folder: Path, process: Process) -> None:
        """The next command."""
        self.sync(folder)

    def sync(self, folder: Path) -> None:
        tracekit.open(folder / STORE).sync()

    def check_result(self, found: Snapshot, process: Process) -> None:
        same(found, self.reference)

    def new_folder(self, parent: Path | None = None) -> Path:
        folder = (parent or self.home) / "trial"
        shutil.rmtree(folder, ignore_errors=True)
        return Path(shutil.copytree(self.template, folder))

    @functools.cached_property
    def _undisturbed(self) -> tuple[Snapshot, float]:
        folder = self.new_folder(self.home / "reference")
        with self.start(folder, {}) as process:
            process.wait_for_note("begun")
            begun = time.monotonic()
            process.wait_for_note("done")
            seconds = time.monotonic() - begun
            require(
                process.wait() == 0 and process.has_noted("done"), f"it fails undisturbed: {process.said()}"
            )
        if self.only_records:
            self.sync(folder)
        found = snapshot(folder)
        wanted = {(span.trace_id, span.span_id) for run in self.ends_with for span in workload.spans(run)}
        require(found["spans"].keys() == wanted, "the undisturbed run does not store the spans it was given")
        require(len(found["runs"]) == len(self.ends_with), "the undisturbed run does not derive every run")
        return found, seconds

    @property
    def reference(self) -> Snapshot:
        return self._undisturbed[0]

    @property
    def seconds(self) -> float:
        """How long the work takes when nothing disturbs it."""
        return self._undisturbed[1]


class Exporter(Job):
    way = "exporter"
    room, file_room = 2_500_000, 16_000
    only_records = True

    def start(self, folder: Path, variables: dict[str, str]) -> Process:
        # Its drain starts only where a fault is meant to meet it.
        return Process("agent", self.way, STORE, folder=folder, variables=NO_DRAIN | variables)

    def was_refused(self, process: Process) -> bool:
        require(process.wait() == 0, f"the agent crashed: {process.said()}")
        return len(journal.values(process.output, "ack")) < len(NEW)

    def check_result(self, found: Snapshot, process: Process) -> None:
        acknowledged = {workload.trace_id(int(run)) for run in journal.values(process.output, "ack")}
        same(found, self.reference, acknowledged | _OLD_TRACES)
        invariants.spans_between(found, (), self.reference)


class Processor(Exporter):
    way = "processor"


class Forked(Exporter):
    way = "forked"
    targets = ("child", "parent", "all")


class Receiver(Job):
    targets = ("all", "parent", "child")
    room, file_room = 2_500_000, 55_000
    only_records = True
    server = sender.Served

    def start(self, folder: Path, variables: dict[str, str]) -> Process:
        return self.server(folder, variables)

    def was_refused(self, process: Process) -> bool:
        assert isinstance(process, sender.Served)
        return process.wait() != 0 or set(process.answers.values()) != {200}

    def finish(self, folder: Path, process: Process) -> None:
        """What was answered with 200 must be there. Then the sender repeats the rest, and a little more."""
        assert isinstance(process, sender.Served)
        super().finish(folder, process)
        numbers = set(range(len(sender.requests())))
        answered = {number for number, status in process.answers.items() if status == 200}
        spans = [(span.trace_id, span.span_id) for at in answered for span in sender.requests()[at][0]]
        invariants.spans_between(snapshot(folder), spans, self.reference)
        if answered != numbers:
            with self.server(folder, NO_DRAIN, first=max(min(numbers - answered) - 2, 0)) as again:
                require(not self.was_refused(again), f"the next receiver fails: {again.said()}")
            super().finish(folder, process)


class GrpcReceiver(Receiver):
    server = sender.ServedOverGrpc


class Explorer(Job):
    only_records = True
    ends_with = OLD

    def start(self, folder: Path, variables: dict[str, str]) -> Process:
        return sender.Explored(folder, variables)

    def check_remains(self, found: Snapshot) -> None:
        assert self.before
        self._same(found, self.before, _OLD_TRACES.difference(sender.Explored.runs))

    def finish(self, folder: Path, process: Process) -> None:
        """The labels that were answered must be there. Then the reviewer gives the rest."""
        assert isinstance(process, sender.Explored)
        self.sync(folder)
        answered = [process.runs[number] for number, status in process.answers.items() if status == 200]
        self._same(snapshot(folder), self.reference, answered)
        for run in process.runs[len(answered) :]:
            tracekit.open(folder / STORE).label(run, success=True)

    def check_result(self, found: Snapshot, process: Process) -> None:
        self._same(found, self.reference, _OLD_TRACES)

    @staticmethod
    def _same(found: Snapshot, wanted: Snapshot, traces: Collection[str]) -> None:
        """The explorer checks runs in the background, so how many findings it has saved varies."""
        same(found | {table: wanted[table] for table in ("findings", "checked")}, wanted, traces)


class Drain(Job):
    def prepare(self, store: tracekit.Store) -> None:
        super().prepare(store)
        for batch in workload.batches(NEW, 40):
            Inbox(store.path).write(map(encode_span, batch), fsync=False)

    def start(self, folder: Path, variables: dict[str, str]) -> Process:
        wait = variables.get("TRACEKIT_LOCK_WAIT_SECONDS", "3")
        return Process(
            "victim", _SYNC, victim.DRAIN, STORE, "--wait", wait, folder=folder, variables=variables
        )


class Sync(Drain):
    start = Job.start


class Ingest(Job):
    window = "tracekit.api:Store.ingest"
    workers = 1

    def arguments(self) -> list[object]:
        return ["ingest", self.log("new", NEW), "--set", "variant=new", "--workers", self.workers]

    def finish(self, folder: Path, process: Process) -> None:
        done = tracekit.open(folder / STORE).ingest(self.log("new", NEW), set={"variant": "new"})
        require(not done.problems, f"the next ingest has problems: {done.problems}")


class Follow(Job):
    """The log grows between polls, each time to the middle of a line."""

    window = victim.FOLLOWING

    def arguments(self) -> list[object]:
        return ["ingest", "--follow", self.home / "growing.jsonl", "--set", "variant=new"]

    def start(self, folder: Path, variables: dict[str, str]) -> Process:
        (self.home / "growing.jsonl").write_bytes(b"")
        return super().start(folder, variables | {"FAULTS_WHOLE_LOG": str(self.log("new", NEW))})

    def finish(self, folder: Path, process: Process) -> None:
        log = self.home / "growing.jsonl"
        with log.open("ab") as growing:
            growing.write(self.log("new", NEW).read_bytes()[growing.tell() :])
        done = tracekit.open(folder / STORE).ingest(log, set={"variant": "new"})
        require(not done.problems, f"the next ingest has problems: {done.problems}")


class IngestWithWorkers(Ingest):
    window, workers = victim.SHARED_WORK, 2
    targets = ("child", "parent", "all")


class StartingWorkers(IngestWithWorkers):
    window = victim.STARTING_WORKER


class Creation(Ingest):
    window = "tracekit.store.migrations:create"
    room = file_room = 300_000
    ends_with = OLD

    def prepare(self, store: tracekit.Store) -> None:
        pass

    def log(self, name: str, runs: range) -> Path:
        return super().log(name, OLD)

    def check_remains(self, found: Snapshot) -> None:
        invariants.spans_between(found, (), self.reference)


class AllOrNothing(Job):
    """A job on a store that holds every run, whose change is made in one step."""

    def prepare(self, store: tracekit.Store) -> None:
        super().prepare(store)
        store.ingest(self.log("new", NEW), set={"variant": "new"})

    def check_remains(self, found: Snapshot) -> None:
        if found != self.before:
            same(found, self.reference)


class Migration(AllOrNothing):
    def start(self, folder: Path, variables: dict[str, str]) -> Process:
        return super().start(folder, variables | {"FAULTS_MIGRATE": "1"})

    def finish(self, folder: Path, process: Process) -> None:
        with victim.with_slow_migration():
            tracekit.open(folder / STORE).runs()

    def sync(self, folder: Path) -> None:
        with victim.with_slow_migration():
            super().sync(folder)


class Diagnose(AllOrNothing):
    window = "tracekit.diagnosis.cache:CacheWriter.save"
    room = file_room = 50_000

    def arguments(self) -> list[object]:
        return ["diagnose"]

    def finish(self, folder: Path, process: Process) -> None:
        require(self.reference["findings"], "there are no findings to keep")
        tracekit.open(folder / STORE).diagnose()


class Alert(AllOrNothing):
    """A rule is broken for each agent, and a local webhook hears of it."""

    window = "tracekit.alerts.runner:announce..tracekit.alerts.runner:look"

    def prepare(self, store: tracekit.Store) -> None:
        super().prepare(store)
        store.diagnose()
        self.webhook, self.settings = Webhook(), self.home / "tracekit.toml"
        self.settings.write_text(
            '[alerts]\nkinds = []\n[[alerts.rules]]\nname = "No runs today"\nbelow = 1\n'
        )

    def arguments(self) -> list[object]:
        return ["alert", "--to", self.webhook.url, "--config", self.settings]

    def start(self, folder: Path, variables: dict[str, str]) -> Process:
        self.webhook.bodies.clear()
        return super().start(folder, variables)

    def finish(self, folder: Path, process: Process) -> None:
        """The message is never lost. It comes twice only if the kill fell between sending and saving."""
        store, sent = tracekit.open(folder / STORE, config_file=self.settings), len(self.webhook.bodies)
        for _ in range(2):
            require(not store.alert(self.webhook.url).problems, "the next look has problems")
        told = [body.count(b"No runs today") for body in self.webhook.bodies]
        most = 1 if process.has_noted("done") else sent + 1
        require(1 <= len(told) <= most and min(told) >= 2, f"the two alerts were sent as {told}")
        require(len(store.open_alerts().open) == 2, "the two alerts are not open")


class Prune(AllOrNothing):
    window = "tracekit.store.pruning:prune"
    content_only = False
    ends_with: Sequence[int] = tuple(run for run in range(NEW.stop) if workload.agent(run) != "support")

    def prepare(self, store: tracekit.Store) -> None:
        super().prepare(store)
        store.diagnose()

    def arguments(self) -> list[object]:
        return ["prune", "--agent", "support", *["--content"] * self.content_only]

    def finish(self, folder: Path, process: Process) -> None:
        tracekit.open(folder / STORE).prune(agent="support", content_only=self.content_only)


class PruneContent(Prune):
    content_only = True
    ends_with = range(NEW.stop)

    def prepare(self, store: tracekit.Store) -> None:
        super().prepare(store)
        inbox = Inbox(store.path)
        inbox.create()
        (inbox.folder / "key").write_bytes(bytes(32))  # so that every copy hashes content alike

    def check_remains(self, found: Snapshot) -> None:
        """The emptied runs are derived again in a later step."""
        if found != self.before:
            same(found | {table: self.reference[table] for table in _DERIVED}, self.reference)


_DERIVED = ("runs", "invocations", "steps", "stale_traces")

JOBS: dict[str, type[Job]] = {
    "exporter": Exporter,
    "processor": Processor,
    "forked": Forked,
    "receiver": Receiver,
    "grpc": GrpcReceiver,
    "explorer": Explorer,
    "drain": Drain,
    "sync": Sync,
    "ingest": Ingest,
    "follow": Follow,
    "workers": IngestWithWorkers,
    "starting-workers": StartingWorkers,
    "creation": Creation,
    "migration": Migration,
    "diagnose": Diagnose,
    "alert": Alert,
    "prune": Prune,
    "prune-content": PruneContent,
}
