"""`rtpredict listen`."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from rtpredict.cli.app import command
from rtpredict.spec.settings import SettingsFlags

if TYPE_CHECKING:
    from rtpredict.spec.messages import Alarm, Verdict


def _alarm_in_words(alarm: "Alarm") -> str:
    words = f"ALARM from {alarm['detector']}, asserted at {alarm['time']:.4f} s"
    if delay := alarm.get("delay"):
        words += f", and sent up to {delay * 1e3:.0f} ms late"
    if alarm["time_to_disruption"] is not None:
        in_time = "in time" if alarm["in_time"] else "TOO LATE"
        words += (
            f"; disruption in {alarm['time_to_disruption'] * 1e3:.3g} ms, {in_time} for "
            f"mitigation in {alarm['mitigation_time'] * 1e3:.4g} ms"
        )
    low, high = alarm.get("warning_low"), alarm.get("warning_high")
    if low is not None and high is not None:
        words += (
            f"; 4 in 5 disruptions come {low * 1e3:.0f} to {high * 1e3:.0f} ms after such alarms"
        )
    if (chance := alarm.get("chance_in_time")) is not None:
        words += f", of which {chance:.0%} were in time"
    return words


def _in_words(verdict: "Verdict | None", alarm: "Alarm | None") -> str:
    if verdict is None:
        return "SILENT: no word from the service" + ("; the alarm stands" if alarm else "")
    where = (
        "no frame yet"
        if verdict["time"] is None
        else f"shot {verdict['shot']} at {verdict['time']:.4f} s"
    )
    what = _alarm_in_words(alarm) if alarm else verdict["state"]
    parts = [f"{where}: {what}" + (f": {verdict['reason']}" if verdict["reason"] else "")]
    for name, request in verdict["requests"].items():
        parts.append(f"REQUEST from {name}, asserted at {request['time']:.4f} s")
    return "; ".join(parts) + " (test frames)" * verdict["test"]


@command(only="alarms config key service_key plain service_address")
def listen(
    flags: SettingsFlags,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each change as a verdict on a line of JSON.")
    ] = False,
) -> None:
    """Stand in for a mitigation system. Shows each change of state, and silence."""
    from rtpredict.playback.changes import changes
    from rtpredict.wire import VerdictReceiver

    receiver = VerdictReceiver.from_settings(flags.loaded(), every_verdict=True)
    with suppress(KeyboardInterrupt), receiver:
        for verdict in changes(receiver):
            if as_json:
                line = json.dumps(verdict or {"state": "silent", "alarm": receiver.alarm})
            else:
                line = _in_words(verdict, receiver.alarm)
            print(line, flush=True)
