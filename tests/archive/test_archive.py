import re
from pathlib import Path

import numpy as np
import pytest

from rtpredict.archive import names, open_archive
from rtpredict.spec.errors import InputError
from rtpredict.spec.setup import load_setup
from rtpredict.spec.shot import Label
from rtpredict.spec.signals import SIGNALS
from tests.archive.samples import read, saved, table
from tests.archive.test_recording import record as record_frames
from tests.support import QUIET, frame

PAGE = Path(__file__).parents[2] / "docs" / "archives.md"


def record(folder, frames):
    record_frames(folder, load_setup("sim", ["collisionality"]), frames)


def test_recordings_give_their_frames_exactly_and_every_playing(tmp_path):
    times = [0.0103, 0.0198, 0.0199, 0.0612]
    frames = [frame(seq, QUIET | {"ip": 1.0 + seq}, time=time) for seq, time in enumerate(times)]
    frames[1].pop("armed")
    record(tmp_path, frames)
    record(tmp_path, frames[:2])
    labels = saved(tmp_path, "shot,disruption_time\n1,0.07\n", "list.csv")
    archive = open_archive(tmp_path, labels=labels)
    first, second = archive.shots(0.025)
    assert archive.numbers == [1, 1]
    frames[-1] |= {"last": True}
    assert list(first.frames()) == [sent | {"test": True} for sent in frames]
    np.testing.assert_array_equal(second.time, times[:2])
    assert (first.label, first.simulated) == (Label(0.07), True)


def test_a_recording_is_not_mixed_with_rows_of_its_shot(tmp_path):
    record(tmp_path, [frame(0)])
    saved(tmp_path, table([1]))
    with pytest.raises(InputError, match="shot 1 is in both"):
        read(tmp_path)


def documented():
    """The cells of each table row that begins with a name."""
    rows = [line.split("|")[1:-1] for line in PAGE.read_text().splitlines() if line[:3] == "| `"]
    return {row[0].strip(" `"): [cell.strip() for cell in row[1:]] for row in rows}


@pytest.mark.parametrize("name", SIGNALS)
def test_the_docs_give_each_signal_as_the_code_has_it(name):
    known = SIGNALS[name]
    meaning, unit, span, held, _ = documented()[name]
    assert (meaning, unit, float(held) / 1000) == (known.meaning, known.unit, known.max_age)
    assert [float(end) for end in span.split(" to ")] == [known.low, known.high]


def test_the_docs_give_every_alias_in_its_order():
    for name, role in names.ROLES.items():
        assert tuple(re.findall(r"`(\w+)`", documented()[name][-1])) == role.aliases, name
