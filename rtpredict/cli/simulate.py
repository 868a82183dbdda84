"""`rtpredict simulate`"""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from rtpredict.cli import options
from rtpredict.cli.app import app

log = logging.getLogger(__name__)


@app.command()
def simulate(
    machine: Annotated[str, Option(metavar="M", help="A shipped machine, or a profile's path.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="ARCHIVE", help="A .parquet or .csv file to write.")
    ],
    count: Annotated[
        int, Option("--count", "-n", metavar="N", min=1, max=100_000, help="How many shots.")
    ] = 100,
    seed: Annotated[int, Option(metavar="N", min=0, help="The same seed, the same shots.")] = 0,
    kind: Annotated[
        str | None,
        Option(
            "--kind",
            metavar="KIND",
            help="Only stable, near-miss, density-limit, radiative-collapse, locked-mode or "
            "beta-limit shots.",
        ),
    ] = None,
    boundary: Annotated[
        str, Option(metavar="X", help="The boundary at which a density limit starts.")
    ] = "collisionality",
    first: Annotated[
        int, Option(metavar="N", min=0, max=2**62, help="The number of the first shot.")
    ] = 1,
    force: options.Force = False,
) -> None:
    """Write simulated shots, with their labels."""
    from tqdm import tqdm

    from rtpredict import simulator
    from rtpredict.archive import write_shots
    from rtpredict.spec.machine import load_machine

    profile = load_machine(machine)
    shots = simulator.simulate(profile, count, seed, kind=kind, boundary=boundary, first=first)
    if assumed := simulator.assumed(profile):
        log.warning(
            "the profile of %s lacks %s: the simulator's own proportions stand in",
            profile.name,
            ", ".join(assumed),
        )
    write_shots(tqdm(shots, total=count, unit=" shots", delay=2, disable=None), output, force=force)
    print(f"Wrote {count} simulated shot{'s' * (count > 1)} of {profile.name} to {output}")
