"""The public `Report` class."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from tracekit.checks.agents import by_agent
from tracekit.core.errors import TracekitError, suggest
from tracekit.report import files, markdown, notebook, weekly_page
from tracekit.report.weekly import Weekly

if TYPE_CHECKING:
    from tracekit.report.charts import AnyChart


class Report:
    """A report on one period, as returned by `Store.report`.

    Example:
        report = store.report(week="2026-W48")
        print(report.to_dict()["headline"])
        report.write("week.html")
    """

    def __init__(self, weekly: Weekly) -> None:
        self._weekly = weekly

    def __repr__(self) -> str:
        return f"Report({self.period!r}: {self._weekly.mask_names(self._weekly.headline)})"

    def _repr_html_(self) -> str:
        return notebook.frame(weekly_page.full(self._weekly))

    def _repr_markdown_(self) -> str:
        return markdown.render(weekly_page.brief(self._weekly))

    @property
    def period(self) -> str:
        """The name of the period covered, such as "2026-W48"."""
        return self._weekly.period.label

    def to_dict(self) -> dict[str, Any]:
        """What `tracekit report --json` prints."""
        return self._weekly.to_dict()

    def write(self, file: str | os.PathLike[str]) -> None:
        """Write the report to a file, replacing any file of that name.

        Args:
            file: The suffix picks the format: .html for the full report, .md for a summary, .json for the data.

        Example:
            report.write("week.html")
        """
        page = weekly_page.full if files.kind(file) == "html" else weekly_page.brief
        files.write(file, lambda: page(self._weekly), self.to_dict)

    def charts(self, agent: str) -> dict[str, AnyChart]:
        """Return an agent's Altair charts by name: "turns", "exits", "cost" and "context".

        A chart is left out if the runs did not record its data.

        Args:
            agent: The name of an agent with a finished run in the period.

        Example:
            report.charts("support")["turns"].save("turns.svg")
        """
        from tracekit.report import agent_charts

        outlines = self._weekly.analysis.outlines
        if agent not in outlines.places:
            hint = suggest(agent, outlines.places)
            raise TracekitError(f"{agent!r} has no finished run in {self.period}.", hint)
        (own,) = by_agent(outlines, [agent])
        return {name: picture.draw() for name, picture in agent_charts.pictures(self._weekly, own)}
