"""Panels about findings."""

from collections.abc import Sequence
from typing import Any

from exporter.outputs import metric_catalogue as m
from exporter.outputs import own_alerts
from generate.dashboards import states
from generate.dashboards.panels import BAD, RISK, Panel, history, number, runbook_link, verdict
from generate.dashboards.queries import OBJECT, by, one_each, series
from generate.dashboards.tables import AGO, Column, Label, Value, table

FINDING = ("failure", "severity", *OBJECT)
_SEVERITIES = {"critical": ("critical", BAD), "warning": ("warning", RISK), "info": ("info", "blue")}


def chosen(metric: m.Metric, matcher: str) -> str:
    """The choice of namespace hides neither a platform failure nor a finding that has no namespace."""
    return " or ".join(series(metric, matcher, which) for which in ('scope="platform"', 'namespace=~"$namespace|"'))


def listing(
    title: str,
    matcher: str,
    size: tuple[int, int],
    *,
    empty: str,
    failure: Column | None = None,
    runbook: Column | None = None,
) -> Panel:
    keys = FINDING if failure else FINDING[1:]
    rows = one_each(by("max", chosen(m.FAILURE_INFO, matcher), *keys, "culprit"), *keys)
    if runbook:
        rows = f'label_replace({rows}, "runbook", "$1", "failure", "(.*)")'
    columns = [
        Label(name="severity", title="Severity", words=_SEVERITIES, width=90),
        *([failure] if failure else []),
        *(Label(name=name, title=name.capitalize(), width=140) for name in ("kind", "namespace", "name")),
        Label(name="culprit", title="Culprit", wrap=True),
        Value(title="Since", expression=by("min", chosen(m.FAILURE_START, matcher), *keys), unit=AGO, width=125),
        Value(title="Affected", expression=by("max", chosen(m.FAILURE_AFFECTED, matcher), *keys), width=90),
        *([runbook] if runbook else []),
    ]
    description = (
        "One row for each cause: the object to fix, what is at fault, and how many others fail because of it. "
        "Platform failures show whichever namespaces are chosen."
    )
    return table(title, description, rows, columns, size, empty=empty, sort="Severity")


def one_failure(failure: str, runbook: Any) -> Sequence[Panel]:
    """Whether it is happening, since when, and to what. `failure` is an id, or the variable that holds one."""
    this, state, words = f'failure="{failure}"', states.happening(failure), states.HAPPENING_WORDS
    unknown = runbook_link(own_alerts.ABSENT.alert, "Runbook: exporter silent")
    start = f"min({series(m.FAILURE_START, this)}) * 1000"
    meaning = "In any namespace of the chosen clusters. Unknown means that the exporter cannot tell."
    return [
        verdict("Is it happening?", meaning, state, words, (6, 4)).links([runbook, unknown]),
        number("Since", "When the oldest such finding began.", start, (5, 4)).unit(AGO).no_value("-"),
        history("History", "The same verdict over time.", state, words, (13, 4)),
        listing("Findings", this, (24, 5), empty="None reported for the chosen namespaces").links([runbook]),
    ]


def count(severity: str) -> str:
    findings = series(m.FINDINGS, f'severity="{severity}"')
    return f"sum({by('max', findings, 'job')})"
