"""Tables: one instant query for each column of values, merged on their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import table as sdk
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig, DynamicConfigValue

from generate.dashboards.panels import BAD, GOOD, PLAIN, Panel, Words, described, mappings, query, thresholds

AGO, DATE = "dateTimeFromNow", "dateTimeAsIso"
YES_IS_GOOD: Words = {1: ("yes", GOOD), 0: ("no", BAD)}
_MISSING = -1


@dataclass(frozen=True, kw_only=True)
class Column:
    title: str
    words: Words = field(default_factory=dict)
    width: int = 0
    wrap: bool = False
    links: Sequence[Any] = ()


@dataclass(frozen=True, kw_only=True)
class Label(Column):
    name: str


@dataclass(frozen=True, kw_only=True)
class Value(Column):
    expression: str
    unit: str = "none"
    missing: str = ""
    """What a row without this value says. A blank would read as "nothing wrong"."""


def plain(*names: str) -> list[Column]:
    return [Label(name=name, title=name.removeprefix("component_").replace("_", " ").capitalize()) for name in names]


def table(
    title: str,
    description: str,
    rows: str,
    columns: Sequence[Column],
    size: tuple[int, int],
    *,
    empty: str = "No data",
    sort: str = "",
    then_highest: str = "",
) -> Panel:
    """`rows` has one series for each row. Its value is shown only if a column has the same expression."""
    panel = described(sdk.Panel(), title, description, size).unit("none").no_value(empty).thresholds(thresholds(PLAIN))
    values = [column for column in columns if isinstance(column, Value)]
    expressions = list(dict.fromkeys((rows, *(value.expression for value in values))))
    refs = dict(zip(expressions, ascii_uppercase, strict=False))
    for expression, ref in refs.items():
        column = next((value for value in values if value.expression == expression), None)
        panel.with_target(query(_shown(column, rows) if column else rows, ref).instant().format("table"))

    def source(column: Column) -> str:
        if isinstance(column, Label):
            return column.name
        assert isinstance(column, Value)
        return f"Value #{refs[column.expression]}" if len(refs) > 1 else "Value"

    shown = {"cluster": "Cluster"} | {source(column): column.title for column in columns}
    hidden = {"Time", "group", "Value #A" if len(refs) > 1 else "Value"} - shown.keys()
    organize = {
        "excludeByName": dict.fromkeys(sorted(hidden), True),
        "indexByName": {name: index for index, name in enumerate(shown)},
        "renameByName": shown,
    }
    steps: list[tuple[str, object]] = [("merge", {})] if len(refs) > 1 else []
    steps.append(("organize", organize))
    # Grafana sorts by one field at a time, and keeps the order of equals.
    if then_highest:
        steps.append(("sortBy", {"sort": [{"field": then_highest, "desc": True}]}))
    if sort:
        steps.append(("sortBy", {"sort": [{"field": sort}]}))
    panel.transformations([DataTransformerConfig(id_val=name, options=options) for name, options in steps])
    # Otherwise the text for an empty table would also fill each empty cell.
    panel.override_by_regexp(".*", [DynamicConfigValue("noValue", "-"), DynamicConfigValue("custom.minWidth", 90)])
    for each in (Column(title="Cluster", width=110), *columns):
        if properties := _properties(each):
            panel.override_by_name(each.title, [DynamicConfigValue(*pair) for pair in properties.items()])
    return panel


def _shown(value: Value, rows: str) -> str:
    # Grafana counts time in milliseconds.
    expression = f"({value.expression}) * 1000" if value.unit in (AGO, DATE) else value.expression
    return f"{expression} or ({rows}) * 0 - {-_MISSING}" if value.missing else expression


def _properties(column: Column) -> dict[str, object]:
    properties: dict[str, object] = {}
    words = dict(column.words)
    if isinstance(column, Value):
        words |= {_MISSING: (column.missing, "")} if column.missing else {}
        properties |= {"unit": column.unit} if column.unit != "none" else {}
    if words:
        properties["mappings"] = mappings(words)
    if any(colour for _, colour in words.values()):
        properties["custom.cellOptions"] = {"type": "color-text"}
    if column.wrap:
        # The option moved in Grafana 12.
        properties |= {"custom.cellOptions": {"type": "auto", "wrapText": True}, "custom.wrapText": True}
        properties |= {"custom.inspect": True, "custom.minWidth": column.width or 240}
    if column.width:
        properties["custom.width"] = column.width
    if column.links:
        properties["links"] = [link.build() for link in column.links]
    return properties
