"""`rtpredict replay`."""

import math

from rtpredict.cli.app import Archives, Json, command, show
from rtpredict.spec.errors import InputError
from rtpredict.spec.options import ShotOptions, setting
from rtpredict.spec.settings import SettingsFlags
from rtpredict.spec.verbs import ScoreOptions


class ReplayOptions(SettingsFlags, ShotOptions, ScoreOptions):
    speed: str = setting("1", "1|5|max", "A multiple of real time, or as fast as it goes.")


def _speed(text: str) -> float:
    try:
        return math.inf if text == "max" else float(text)
    except ValueError:
        raise InputError(f"--speed {text}: give a multiple of real time, or max") from None


@command(without="feed_keys watch_keys feed_addresses cpus realtime_priority lock_memory")
def replay(archive: Archives, options: ReplayOptions, as_json: Json = False) -> None:
    """Play shots into a running service. Given --machine and --model, it starts its own."""
    from rtpredict.api.evaluate import Scores, score_and_write
    from rtpredict.api.read import read_source
    from rtpredict.playback.replay import replaying
    from rtpredict.spec.files import refuse_overwrite

    settings, outputs = options.loaded(), (options.trace, options.report)
    if settings.names_models:
        # The file may be the real service's, and real mitigation may listen on its endpoints.
        settings = settings.with_links_of(options)
    with replaying(
        lambda machine: read_source(archive, machine, options).archive,
        settings,
        _speed(options.speed),
        features=any(outputs),
    ) as played:
        for output in outputs:
            refuse_overwrite(output, *played.archive.paths)
        evaluation = score_and_write(played.runs, played.outline, played.setup, options)
        show(Scores(evaluation, all_figures=options.all_figures), as_json)
