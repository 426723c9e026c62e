"""The settings, with their types, defaults and descriptions."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, get_args

import msgspec
import msgspec.inspect
from msgspec import Meta

Positive = Annotated[int, Meta(ge=1)]
Count = Annotated[int, Meta(ge=0)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]  # Bounded, since TOML has inf.


class Section(msgspec.Struct, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    pass


class Price(Section):
    """US dollars per million tokens. Cache rates default to the input rate, and `cache_write_1h` to `cache_write`.

    `web_search` is the price of one search. `tiers` multiplies the token rates of calls on a service tier.
    """

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None
    cache_write_1h: Amount | None = None
    web_search: Amount = 0
    tiers: dict[Literal["batch", "flex", "priority", "fast", "ultrafast"], Amount] = {}


class Proof(Section):
    """A rule: a sentence that matches the regular expression `claim` needs a successful call of `tool` (a glob)."""

    claim: str
    tool: str

    def __post_init__(self) -> None:
        check_patterns([self.claim])


class Claims(Section):
    """Your own rules for phantom-action: tools that only read (globs), sentences to ignore, and proofs."""

    read_only: list[str] = []
    ignore: list[str] = []
    proofs: list[Proof] = []

    def __post_init__(self) -> None:
        check_patterns(self.ignore)


def check_patterns(patterns: list[str]) -> None:
    for pattern in patterns:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression ({error})") from None
        except (RecursionError, OverflowError):
            raise ValueError(f"the pattern {pattern[:20]!r}... is too large or nested too deeply") from None


class Budget(Section):
    """Limits on one run of an agent. A limit left as None does not apply.

    Args:
        seconds: Wall time.
        tokens: Input and output tokens, including those of sub-agents.
        tool_calls: Tool calls, including those of sub-agents.
        retries: How often one failing call may be repeated with the same arguments.

    Example:
        tracekit.run("importer", budget=tracekit.Budget(tokens=5000, seconds=120))
    """

    seconds: Amount | None = None
    tokens: Count | None = None
    tool_calls: Count | None = None
    retries: Count | None = None


class Contract(Section):
    """What an agent may change and must deliver. It is checked after the run, not enforced.

    Args:
        goal: The task, in prose.
        scope: Globs or folders that it may write to. An empty list allows no writes.
        inputs: What it is given, in prose.
        constraints: Rules that it must follow, in prose.
        result: The form of its answer: "json", the keys of a JSON object, or a regular expression.
        proof: A tool or command that must succeed after its last change.
        stop: When it should stop, in prose.
        report: What it should report, in prose.
        approvals: For each irreversible tool, the tool that must approve it, or "user".

    Only `scope`, `result`, `proof` and `approvals` are checked; the rest is recorded.

    Example:
        tracekit.run("coder", contract=tracekit.Contract(scope=["src/*"], proof="run_tests"))
    """

    goal: str | None = None
    scope: list[str] | None = None
    inputs: list[str] = []
    constraints: list[str] = []
    result: str | list[str] | None = None
    proof: str | None = None
    stop: str | None = None
    report: str | None = None
    approvals: dict[str, str] = {}

    def __post_init__(self) -> None:
        check_patterns([self.result] if isinstance(self.result, str) else [])


class Tool(Section):
    """What you declare about one tool. `approval` is the tool that must succeed before it, or "user"."""

    irreversible: bool = False
    approval: str = "user"


class Agent(Section):
    """What you declare about one agent."""

    max_turns: Positive | None = None
    cap_scope: Literal["invocation", "run"] = "invocation"
    rung: Annotated[int, Meta(ge=0, le=4)] | None = None
    verifier: bool | None = None  # whether it checks others' work, where its name does not tell
    budget: Budget | None = None
    contract: Contract | None = None
    checks: dict[str, dict[str, Any]] = {}


AlertKind = Literal["new-error", "worse", "reason", "silent"]
Measure = Literal[
    "runs",
    "share",
    "failure_rate",
    "error_rate",
    "cost_usd",
    "cost_per_run",
    "tokens_per_run",
    "seconds_per_run",
]
Duration = Annotated[str, Meta(pattern=r"^[1-9]\d{0,3}[mhdw]$")]


class Rule(Section):
    """A threshold on a measure of each agent's recent runs, or on a column of a saved query."""

    name: str
    above: float | None = None
    below: float | None = None
    window: Duration = "1d"
    agent: str | None = None
    check: str | None = None
    measure: Measure | None = None  # by default "runs"
    min_runs: Positive = 20  # for a rate or a mean
    query: str | None = None  # the name of a saved query, or a .sql file
    column: str | None = None

    def __post_init__(self) -> None:
        limits = [each for each in (self.above, self.below) if each is not None]
        if not limits:
            raise ValueError(f"the rule {self.name!r} needs `above` or `below`")
        if (self.query is None) != (self.column is None):
            raise ValueError(f"the rule {self.name!r} needs both `query` and `column`, or neither")
        if self.query and (self.measure or self.check):
            raise ValueError(
                f"the rule {self.name!r} has a `query`, so it cannot have a `measure` or a `check`"
            )
        if self.measure == "share" and not self.check:
            raise ValueError(f"the rule {self.name!r} needs the `check` whose share of the runs it measures")
        if self.measure in ("share", "failure_rate", "error_rate") and max(limits) > 1:
            raise ValueError(
                f"the rule {self.name!r} is on a rate, which lies between 0 and 1: write 5% as 0.05"
            )


class Alerts(Section):
    """What `tracekit alert` reports, and what its messages hold."""

    kinds: list[AlertKind] = msgspec.field(default_factory=lambda: list(get_args(AlertKind)))
    rules: list[Rule] = []
    explorer_url: Annotated[str, Meta(pattern=r"^https?://\S+$")] = "http://127.0.0.1:4320"
    content: bool = False
    weekly: bool = False

    def __post_init__(self) -> None:
        if len({rule.name for rule in self.rules}) < len(self.rules):
            raise ValueError("two rules have the same name")


class Config(Section):
    """The contents of tracekit.toml: everything that a user can set."""

    db: Annotated[str, Meta(description="The store's path. In a settings file, relative to it.")] = (
        "tracekit.duckdb"
    )
    group_by: Annotated[
        str | None,
        Meta(
            description="What a run is: `trace`, `agent` or an attribute. By default, the store's last choice."
        ),
    ] = None
    settle_minutes: Annotated[
        Amount,
        Meta(
            description="An unfinished run that was active this recently counts as still running and is not checked."
        ),
    ] = 10
    lock_wait_seconds: Annotated[
        Amount, Meta(description="How long to wait for another process to release the store.")
    ] = 60
    workers: Annotated[
        Positive | None,
        Meta(description="Processes for large jobs. By default one per core, up to 4; from Python, one."),
    ] = None
    scheduler: Annotated[
        str | None,
        Meta(description="The address of a Dask scheduler, to ingest and check [on a cluster](scaling.md)."),
    ] = None
    shards: Annotated[
        str | None, Meta(description="The folder that a cluster writes to. By default, beside the store.")
    ] = None
    record: Annotated[bool, Meta(description="Whether `tracekit.run` stores spans by itself.")] = True
    drain: Annotated[bool, Meta(description="Whether recorders move their inbox into the store.")] = True
    inbox_max_mb: Annotated[Positive, Meta(description="The inbox size at which new spans are dropped.")] = (
        1024
    )
    span_content: Annotated[
        bool, Meta(description="Whether to put content on the spans of your own tracer provider.")
    ] = False
    content: Annotated[
        Literal["keep", "redact", "drop"],
        Meta(description="What is stored of messages, arguments and results."),
    ] = "keep"
    redact: Annotated[
        list[str], Meta(description="Regular expressions of your own to [redact](privacy.md).")
    ] = []
    token: Annotated[
        str | None, Meta(description="The bearer token that senders to [serve](serve.md) must give.")
    ] = None
    tls_cert: Annotated[
        str | None,
        Meta(description="A PEM certificate chain, with which `serve` and `ui` speak [TLS](serve.md#tls)."),
    ] = None
    tls_key: Annotated[str | None, Meta(description="The PEM file of that certificate's private key.")] = None
    alert_to: Annotated[
        str | list[str] | None,
        Meta(description="Where [alerts](alerts.md) go: a list of URLs, or URLs with spaces between them."),
    ] = None
    trace_url: Annotated[
        Annotated[str, Meta(pattern="^https?://")] | None,
        Meta(
            description="A run's address in your trace viewer, with `{trace_id}`, for [reports](report.md)."
        ),
    ] = None
    checks: Annotated[dict[str, dict[str, Any]], Meta(description="Settings of each check, by its id.")] = {}
    agents: Annotated[dict[str, Agent], Meta(description="What you declare about each agent, by name.")] = {}
    tools: Annotated[
        dict[str, Tool], Meta(description="What you declare about each tool, by name or glob.")
    ] = {}
    plugins: Annotated[
        list[str], Meta(description="Python modules or files that register checks of your own.")
    ] = []
    prices: Annotated[dict[str, Price], Meta(description="Prices of models, by name.")] = {}
    claims: Annotated[Claims, Meta(description="Your own rules for [claims](claims.md).")] = msgspec.field(
        default_factory=Claims
    )
    alerts: Annotated[Alerts, Meta(description="Rules and options for [alerts](alerts.md).")] = msgspec.field(
        default_factory=Alerts
    )

    def __post_init__(self) -> None:
        check_patterns(self.redact)

    def __repr__(self) -> str:
        """Without secrets, since settings end up in logs and tracebacks."""
        values = msgspec.structs.asdict(self) | {
            "token": self.token and "...",
            "alert_to": self.alert_to and "...",
        }
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in values.items())})"


class Settings(Config):
    """The settings in force, and where they came from. A new setting belongs in `Config`."""

    file: str | None = None
