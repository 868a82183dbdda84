"""`rtpredict calibrate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from rtpredict.cli import archives, options
from rtpredict.cli.app import app
from rtpredict.spec.errors import InputError


@app.command()
def calibrate(
    context: typer.Context,
    archive: archives.Archives,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The profile to write.")],
    machine: Annotated[
        str | None, Option(metavar="M", help="A profile to start from and amend.")
    ] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The machine's.  [default: from FILE]")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="X", help="Also find ranges for this model's inputs. Repeatable."),
    ] = None,
    period: Annotated[float | None, Option(metavar="S", help="Seconds between frames.")] = None,
    mitigation_time: options.MitigationTime = None,
    prediction_time: Annotated[
        float | None, Option(metavar="S", help="An alarm further ahead than this is early.")
    ] = None,
    locked_mode_full_scale: Annotated[
        float | None, Option(metavar="X", help="The amplitude of a locked mode, in your unit.")
    ] = None,
    shot: archives.Shots = None,
    cause: archives.Causes = None,
    labels: archives.Labels = None,
    column: archives.Columns = None,
) -> None:
    """Make a machine profile from a machine's shots. It needs no disruptions."""
    from rtpredict.analysis import calibration
    from rtpredict.cli.results import table
    from rtpredict.spec.documents import existing, save, validated
    from rtpredict.spec.files import refuse_overwrite, replacing
    from rtpredict.spec.machine import Machine, load_machine
    from rtpredict.spec.model import Perceptron, load_model

    stated = {
        field: value
        for field, value in context.params.items()
        if field in Machine.model_fields and value is not None
    }
    blank = {"format_version": 1, "name": output.stem, "source": ""}
    start = validated(
        Machine, (dict(load_machine(machine)) if machine else blank) | stated, "flags"
    )
    models = [load_model(source) for source in model or ()]
    inputs = [part for found in models if isinstance(found, Perceptron) for part in found.inputs]
    opened = archives.archive_from(context, start)
    refuse_overwrite(output, *opened.paths, *map(Path, model or ()))
    old = existing(output, load_machine, "machine profile")
    with replacing(output) as draft:
        profile = calibration.calibrate(opened, start, inputs)
        if old and (lost := [f for f in calibration.dropped(old, profile) if f not in stated]):
            raise InputError(
                f"{output} would lose its {', '.join(lost)}; amend it with --machine {output}, "
                "or remove it to start afresh"
            )
        save(profile, draft)
    print(f"Wrote {output}, the profile of {profile.name}. {profile.source}\n")
    rows = [[part, f"{value:g}", "", ""] for part, value in profile.typical.items()]
    rows += [[part, "", f"{low:g}", f"{high:g}"] for part, (low, high) in profile.ranges.items()]
    print(table([["Quantity", "Typical", "Low", "High"], *rows]))
    soonest, earliest = profile.mitigation_time * 1e3, profile.prediction_time * 1e3
    print(
        f"\nAn alarm is good {soonest:g} to {earliest:g} ms ahead. Shots cannot show that: "
        "--mitigation-time and --prediction-time state it."
    )
