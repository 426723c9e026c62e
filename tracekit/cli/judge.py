"""tracekit judge"""

from __future__ import annotations

import dataclasses
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from tracekit.cli import options, output
from tracekit.core.errors import TracekitError
from tracekit.core.formatting import clip, money, percent, plural

if TYPE_CHECKING:
    from tracekit.judge.results import Estimate, Judged

_LISTED = 10


def command(
    model: Annotated[str, typer.Option("--model", metavar="NAME", help="The model, as the server names it.")],
    base_url: Annotated[
        str | None,
        typer.Option("--base-url", metavar="URL", help="An OpenAI-compatible server; else OPENAI_BASE_URL."),
    ] = None,
    mode: Annotated[
        list[str] | None,
        typer.Option(
            "--mode",
            metavar="MODE",
            help="Ask only about this failure mode (such as 2.3; see docs/checks.md), or `claims`.",
        ),
    ] = None,
    sample: Annotated[int, typer.Option("--sample", metavar="N", help="How many runs to sample.")] = 100,
    seed: Annotated[int, typer.Option("--seed", metavar="N", help="The random seed of the sample.")] = 0,
    unexplained: Annotated[
        bool,
        typer.Option(
            "--unexplained", help="Sample only the failed runs for which `tracekit why` has no reason."
        ),
    ] = False,
    max_cost: Annotated[
        float | None,
        typer.Option("--max-cost", metavar="USD", help="The most to spend, in dollars. [default: 1]"),
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option("--max-tokens", metavar="N", help="The most tokens to use in total.")
    ] = None,
    price: Annotated[
        str | None, typer.Option("--price", metavar="IN,OUT", help="Dollars per million tokens: 0.15,0.60.")
    ] = None,
    context: Annotated[
        int, typer.Option("--context", metavar="N", help="The most tokens in one call, including its reply.")
    ] = 8192,
    max_output: Annotated[
        int | None,
        typer.Option(
            "--max-output", metavar="N", help="The most tokens in one reply. Raise it for reasoning models."
        ),
    ] = None,
    timeout: Annotated[
        float, typer.Option("--timeout", metavar="SECONDS", help="How long to wait for a reply.")
    ] = 300,
    retry_unjudged: Annotated[
        bool,
        typer.Option("--retry-unjudged", help="Ask again where the model's earlier answer was unusable."),
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Accept the cost estimate without being asked.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Estimate the cost and send nothing.")] = False,
    agent: options.Agent = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Ask a model to find failures that the checks cannot see. Sends runs to the server you name."""
    with options.store(db, config) as store:
        job = store.judge(
            model,
            base_url=base_url,
            modes=mode or (),
            sample=sample,
            seed=seed,
            unexplained=unexplained,
            max_cost=max_cost,
            max_tokens=max_tokens,
            price=_price(price),
            context=context,
            max_output=max_output,
            timeout=timeout,
            retry_unjudged=retry_unjudged,
            **options.filters(agent, since, until, where),
        )
    for line in _estimate(job.estimate):
        output.say(line, err=json or not dry_run)
    done = None
    if not dry_run and (yes or not job.estimate.to_judge or _is_accepted()):
        try:
            with output.progress_bar() as progress:
                done = job.run(progress)
        except KeyboardInterrupt:
            output.say(
                "Interrupted. The verdicts so far are stored; run the same command to resume.", err=True
            )
            raise typer.Exit(130) from None
    if json:
        output.as_json(
            {"estimate": dataclasses.asdict(job.estimate), "result": done.to_dict() if done else None}
        )
    elif done:
        _show(done)
    if done and done.error:
        raise TracekitError(done.error, done.hint)


def _price(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        input_price, output_price = map(float, text.split(","))
    except ValueError:
        hint = "give dollars per million input and output tokens, as in --price 0.15,0.60"
        raise TracekitError(f"--price {text} is not IN,OUT.", hint) from None
    return input_price, output_price


def _is_accepted() -> bool:
    if not sys.stdin.isatty():
        raise TracekitError(
            "nothing was sent, since the estimate was not accepted.", "add --yes to accept it."
        )
    return typer.confirm("Send them?", err=True)


def _estimate(plan: Estimate) -> list[str]:
    lines = [
        f"Sampled {plan.sampled:,} of {plural(plan.selected, 'run')}:"
        f" {plan.already_judged:,} already judged, {plan.to_judge:,} to send."
    ]
    if plan.without_content:
        lines.append(
            f"Skipped {plural(plan.without_content, 'run')} with no recorded messages; see `tracekit doctor`."
        )
    if plan.in_flight:
        lines.append(f"Skipped {plural(plan.in_flight, 'run')} still running.")
    if not plan.to_judge:
        return lines
    if plan.shortened:
        lines.append(f"{plural(plan.shortened, 'run')} will be shortened to fit --context.")
    tokens = plan.input_tokens + plan.output_tokens
    cost = "price unknown"
    if plan.cost_usd is not None:
        cost = f"{money(plan.cost_usd)} (at worst {money(plan.worst_cost_usd or 0)} before retries)"
    caps = [money(plan.max_cost_usd)] if plan.max_cost_usd is not None else []
    caps += [plural(plan.max_tokens, "token")] if plan.max_tokens else []
    lines.append(f"Their content goes to {plan.model} at {plan.endpoint}, with secrets masked.")
    lines.append(f"Estimate: about {tokens:,} tokens, {cost}. Spending limit: {' and '.join(caps)}.")
    if (plan.cost_usd or 0) > (plan.max_cost_usd or 0) or tokens > (plan.max_tokens or tokens):
        lines.append("The limit will probably stop the job early, which leaves a smaller random sample.")
    return lines


def _show(done: Judged) -> None:
    output.say(
        f"Judged {plural(done.judged, 'run')}, reused earlier verdicts for {done.reused:,},"
        f" got no reply for {done.failed:,}, did not reach {done.not_reached:,}.",
        bold=True,
    )
    cost = "" if done.cost_usd is None else f", {money(done.cost_usd)}"
    assumed = (
        f" {done.assumed_calls:,} reported no token usage, so the maximum was assumed."
        if done.assumed_calls
        else ""
    )
    output.say(f"{plural(done.calls, 'call')}, {plural(done.tokens, 'token')}{cost}.{assumed}")
    if done.stopped == "cap":
        output.say(
            "Stopped at the spending limit. To continue, run it again or raise --max-cost or --max-tokens."
        )
    if done.verdicts.is_empty():
        return
    output.say()
    output.table(
        ("failure mode", "", "runs with it", "runs judged", "rate (95% interval)", "no verdict"),
        (
            (
                mode,
                name,
                runs,
                of,
                f"{percent(rate)} ({percent(low)} to {percent(high)})" if of else None,
                unjudged,
            )
            for mode, name, runs, of, unjudged, rate, low, high in done.rates.iter_rows()
        ),
    )
    for problem, count in (
        done.verdicts["problem"].drop_nulls().value_counts(sort=True).head(_LISTED).iter_rows()
    ):
        output.paragraph(f"{plural(count, 'verdict')} missing: {problem}", hang=2)
    if (seen := done.verdicts.filter("present")).height:
        output.say(f"\nEvidence ({min(seen.height, _LISTED)} of {seen.height:,}; --json has all)", bold=True)
        rows = seen.head(_LISTED).select("run_id", "mode", "turn", "agent", "quote").iter_rows()
        output.table(("run", "mode", "turn", "agent", "quote"), ((id[:12], *rest) for id, *rest in rows))
    if done.claims.height:
        _show_claims(done)
    output.say("\nThese are the model's opinions. `tracekit validate` scores them against your labels.")


def _show_claims(done: Judged) -> None:
    claims = done.claims
    both, neither = (claims.filter(agree=True, judge=flag).height for flag in (True, False))
    output.say("\nFalse claims of action: the judge compared with the phantom-action check", bold=True)
    output.paragraph(
        f"They agree on {plural(both + neither, 'run')} ({both:,} flagged by both, {neither:,} by neither) and"
        f" disagree on {claims.filter(agree=False).height:,}. The check could not tell on {claims['check'].null_count():,}."
    )
    flagged = claims.filter(claims["judge"] | claims["check"]).sort("agree", maintain_order=True)
    for run_id, judge, check, _, quote, message in flagged.head(_LISTED).iter_rows():
        who = "both" if judge and check else "judge only" if judge else "check only"
        output.say(f"  {run_id[:12]}  {who:<10}  {clip(quote or message, 80)}")
