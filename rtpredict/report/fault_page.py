"""The report of `study faults`: one table for each way in which a fault can cost a shot."""

from importlib.resources import files
from typing import TYPE_CHECKING

from jinja2 import Environment, StrictUndefined

if TYPE_CHECKING:
    from rtpredict.analysis.studies.faults import FaultStudy


def fault_page(study: "FaultStudy") -> str:
    faults = list(dict.fromkeys((cost.kind, cost.detail) for cost in study.costs))
    costs = {(cost.kind, cost.detail, cost.target): cost for cost in study.costs}
    tables = [
        ("Disruptions missed in silence", "silent_misses", study.caught),
        ("False alarms", "false_alarms", study.quiet),
        ("Disruptions missed, with a verdict that said so in time", "invalid_misses", study.caught),
    ]
    text = files(__package__).joinpath("web/faults.html").read_text(encoding="utf-8")
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(text)
    return template.render(study=study, faults=faults, costs=costs, tables=tables)
