"""Stat, graph and text panels, and what all panels share."""

from collections.abc import Mapping
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, statetimeline, text, timeseries
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import DataSourceRef

from generate import links

Panel = Any
"""One of the SDK's panel builders, which share no typed base."""
Words = Mapping[Any, tuple[str, str]]
"""The text and colour to show for each value."""

GOOD, RISK, BAD, UNSURE, PLAIN = "green", "orange", "red", "purple", "text"
DATASOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
_CHOICES = "${datasource:queryparam}&${cluster:queryparam}&${namespace:queryparam}&${__url_time_range}"


def bare_link(title: str) -> Any:
    # The SDK's default placement would hide it in a menu.
    return dashboard.DashboardLink(title).placement(None)


def link(title: str, url: str) -> Any:
    return bare_link(title).url(url)


def runbook_link(alert: str, title: str = "Runbook") -> Any:
    return link(title, links.runbook_url(alert)).icon("doc").target_blank(True)


def dashboard_link(title: str, uid: str, parameter: str = "") -> Any:
    """Keeps the variables and the time range."""
    return link(title, f"/d/{uid}?{'&'.join(filter(None, (parameter, _CHOICES)))}")


def mappings(words: Words) -> list[Any]:
    results = {str(value): model.ValueMappingResult(text=say, color=hue or None) for value, (say, hue) in words.items()}
    return [model.ValueMap(options=results)]


def thresholds(base: str, *steps: tuple[float, str]) -> Any:
    levels = [model.Threshold(value=value, color=colour) for value, colour in ((None, base), *steps)]
    return dashboard.ThresholdsConfig().mode("absolute").steps(levels)


def query(expression: str, ref: str = "A") -> Any:
    return prometheus.Dataquery().expr(expression).ref_id(ref)


def described(panel: Panel, title: str, description: str, size: tuple[int, int]) -> Panel:
    return panel.title(title).description(description).datasource(DATASOURCE).span(size[0]).height(size[1])


def number(title: str, description: str, expression: str, size: tuple[int, int], legend: str = "") -> Panel:
    """An instant query, since the last point of a range would outlive a dead exporter."""
    return (
        described(stat.Panel(), title, description, size)
        .with_target(query(expression).instant().legend_format(legend or title))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode("none")
        .unit("none")
        .no_value("Unknown")
        .thresholds(thresholds(PLAIN))
    )


def verdict(
    title: str, description: str, expression: str, words: Words, size: tuple[int, int], legend: str = ""
) -> Panel:
    panel = number(title, description, expression, size, legend)
    return panel.mappings(mappings(words)).thresholds(thresholds(UNSURE)).color_mode("background")


def history(title: str, description: str, expression: str, words: Words, size: tuple[int, int]) -> Panel:
    return (
        described(statetimeline.Panel(), title, description, size)
        .with_target(query(expression).range().legend_format("State"))
        .mappings(mappings(words))
        # Under the default scheme a timeline merges values by threshold and ignores their mappings.
        .color_scheme(dashboard.FieldColor().mode("fixed").fixed_color(UNSURE))
        .legend(common.VizLegendOptions().show_legend(False))
        .unit("none")
    )


def graph(
    title: str, description: str, expression: str, legend: str, size: tuple[int, int], unit: str = "none"
) -> Panel:
    panel = (
        described(timeseries.Panel(), title, description, size)
        .with_target(query(expression).range().legend_format("{{cluster}} " + legend))
        .legend(common.VizLegendOptions().show_legend(True).display_mode("list").placement("bottom"))
        .line_interpolation("stepAfter")
        .line_width(2)
        .unit(unit)
        .min(0)
    )
    return panel.decimals(0).axis_soft_max(1) if unit == "none" else panel


def prose(title: str, description: str, markdown: str, size: tuple[int, int]) -> Panel:
    """Fixed text only. A variable here would have text from the cluster read as Markdown."""
    return described(text.Panel(), title, description, size).mode("markdown").content(markdown)
