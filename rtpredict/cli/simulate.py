"""`rtpredict simulate`"""

import logging
from pathlib import Path

from rtpredict.cli.app import command
from rtpredict.spec.options import ForceOptions, MachineOptions, setting

log = logging.getLogger(__name__)


class SimulateOptions(MachineOptions, ForceOptions):
    output: Path = setting(..., "FILE", "A .parquet or .csv file to write.")
    count: int = setting(100, "N", "How many shots.", ge=1, le=100_000)
    seed: int = setting(0, "N", "The same seed, the same shots.", ge=0)
    kind: str | None = setting(
        None,
        "KIND",
        "Only stable, near-miss, density-limit, radiative-collapse, locked-mode or beta-limit "
        "shots.",
    )
    boundary: str = setting("collisionality", "X", "The boundary at which a density limit starts.")
    first: int = setting(1, "N", "The number of the first shot.", ge=0, le=2**62)


@command(required="machine")
def simulate(options: SimulateOptions) -> None:
    """Write simulated shots, with their labels."""
    from tqdm import tqdm

    from rtpredict import simulator
    from rtpredict.archive import write_shots
    from rtpredict.spec.machine import load_machine

    profile, count, output = load_machine(options.machine), options.count, options.output
    shots = simulator.simulate(
        profile,
        count,
        options.seed,
        kind=options.kind,
        boundary=options.boundary,
        first=options.first,
    )
    if assumed := simulator.assumed(profile):
        log.warning(
            "the profile of %s lacks %s: the simulator's own proportions stand in",
            profile.name,
            ", ".join(assumed),
        )
    shown = tqdm(shots, total=count, unit=" shots", delay=2, disable=None)
    write_shots(shown, output, force=options.force)
    print(f"Wrote {count} simulated shot{'s' * (count > 1)} of {profile.name} to {output}")
