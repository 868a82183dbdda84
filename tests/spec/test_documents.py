"""Profiles, models and settings as files."""

import re

import pytest

from rtpredict import InputError
from rtpredict.spec.documents import SHIPPED, save, shipped_names
from rtpredict.spec.files import replacing
from rtpredict.spec.machine import MACHINES, load_machine
from rtpredict.spec.model import load_model
from rtpredict.spec.model.perceptron import MAX_WEIGHTS
from rtpredict.spec.settings import load_settings
from rtpredict.spec.setup import load_setup, place, require_signals
from tests.engine import rigs

SHIPPED_FILES = [(load_model, SHIPPED / f"{name}.toml") for name in shipped_names(SHIPPED)] + [
    (load_machine, MACHINES / f"{name}.toml") for name in shipped_names(MACHINES)
]


def test_the_promised_names_are_shipped():
    assert {"aug", "jet", "cmod", "diii-d", "east", "tcv", "mast"} <= set(shipped_names(MACHINES))
    boundaries = ["collisionality", "collisionality-2025", "greenwald", "edge-greenwald"]
    assert [each.name for each in load_setup("jet", boundaries).detectors] == boundaries


@pytest.mark.parametrize(
    ("load", "path"), SHIPPED_FILES, ids=[path.stem for _, path in SHIPPED_FILES]
)
def test_a_shipped_file_is_the_same_when_saved_again_or_on_windows(load, path, tmp_path):
    original, copy = load(path.stem), tmp_path / "copy.toml"
    save(original, copy)
    assert load(copy) == original
    copy.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load(copy) == original


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("greenwald", "format_version = 1", "format_version = 4", "format_version: .*upgrade"),
        ("greenwald", 'kind = "boundary"', "", 'kind: a model needs kind = "perceptron"'),
        ("greenwald", "quantity =", "quantety =", "quantity: missing; add it; quantety: unknown"),
        ("greenwald", "ip = 1.0", "ip = nan", "exponents.ip: .*finite"),
        ("greenwald", "ip = 1.0", "ip = true", "exponents.ip: .*number, not True"),
        ("greenwald", "ip = 1.0", "ip = 1,0", "not valid TOML: .*line"),
        ("greenwald", "ip = 1.0", "time = 1.0", "exponents.time: .*not a measurement"),
        ("greenwald", "ip = 1.0", "n_e = 1.0", "exponents.n_e: that is the quantity itself"),
        ("machines/cmod", "a_minor = 0.22", "a_minor = 22", "constants.a_minor: give 0.02 to 5 m"),
        ("machines/cmod", "[arming]", "period = 10\n[arming]", "period: .*0.025, not 10"),
        ("machines/jet", "[1.932, 5.123]", "[5.1, 1.9]", "ranges.q95: write .low, high."),
    ],
)
def test_a_fault_is_named_with_its_file_and_field(tmp_path, name, old, new, message):
    path = tmp_path / "edited.toml"
    path.write_text((SHIPPED / f"{name}.toml").read_text().replace(old, new))
    with pytest.raises(InputError, match=f"{re.escape(str(path))}: {message}"):
        (load_machine if "machines" in name else load_model)(path)


def test_other_encodings_and_huge_files_get_a_message(tmp_path):
    path = tmp_path / "model.toml"
    path.write_text('kind = "boundary"', encoding="utf-16")
    with pytest.raises(InputError, match="save it as TOML, in UTF-8"):
        load_model(path)
    path.write_bytes(bytes(5 * 2**20))
    with pytest.raises(InputError, match="over 4 MiB"):
        load_model(path)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([{"weights": [[1] * 6], "biases": [0]}], "give each row 7 weights"),
        ([{"weights": [[1] * 7], "biases": []}], "biases: give 1"),
        ([{"weights": [[1] * 7] * 2, "biases": [0, 0]}], "give the last layer one row"),
        (
            [
                {"weights": [[1] * 7] * 6000, "biases": [0] * 6000},
                {"weights": [[1] * 6000], "biases": [0]},
            ],
            f"54001 weights; use at most {MAX_WEIGHTS}",
        ),
    ],
)
def test_a_network_of_the_wrong_shape_or_size_is_refused(layers, message):
    with pytest.raises(ValueError, match=message):
        rigs.perceptron(layers)


def test_the_hash_follows_the_content():
    assert rigs.perceptron().digest() == rigs.perceptron().digest()
    assert rigs.perceptron().digest() != rigs.perceptron(threshold=0.041).digest()


def test_a_simulated_model_runs_only_on_a_simulated_machine():
    assert load_setup("sim", ["sim-perceptron"])
    with pytest.raises(InputError, match="only on a simulated machine, not on mast"):
        load_setup("mast", ["greenwald"], advise=["sim-perceptron"])


def test_on_another_machine_a_perceptron_takes_its_ranges_and_scales_its_times():
    ranges = dict.fromkeys(rigs.RANGES, (0.5, 4.0))
    large = rigs.machine(name="large", typical={"tau_e": 0.4, "a_minor": 1.2}, ranges=ranges)
    moved = place("net", rigs.perceptron(), large)
    assert (moved.threshold, moved.time_constant, moved.ranges) == (0.16, 0.08, ranges)
    assert place("net", rigs.perceptron(), large, threshold=0.05).threshold == 0.05


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ("jet", ["mast-perceptron"]),
            "needs typical.a_minor .*rtpredict calibrate",
        ),
        (("aug", ["stroth"]), "train boundary --scaling stroth"),
        (("aug", ["greenwald", "greenwald"]), "two models are named greenwald"),
        (("aug", ["grenwald"]), "no model 'grenwald'.*greenwald"),
        (("aug", ["greenwald"], [], {"edge": 1.0}), "no model 'edge' runs; name greenwald"),
        (("aug", ["greenwald"], [], {"greenwald": -1.0}), "threshold: .*greater than 0"),
        (("mast", ["mast-perceptron"], [], {"mast-perceptron": 50.0}), "is in seconds"),
        (("aug", ["greenwald"], [], {}, 30.0), "mitigation_time: .*5, not 30"),
    ],
)
def test_a_set_up_that_cannot_run_says_why(arguments, message):
    with pytest.raises(InputError, match=message):
        load_setup(*arguments)


def test_a_threshold_that_can_never_be_in_time_is_said_at_the_start():
    def cautions(threshold):
        return " ".join(
            load_setup(
                "sim", ["sim-perceptron"], [], {"sim-perceptron": threshold}, 0.05
            ).cautions()
        )

    assert "never be in time" in cautions(0.04)
    assert re.fullmatch(
        r"sim-perceptron has evidence for another threshold[^;]+; [^;]+", cautions(0.06)
    )
    assert not cautions(load_model("sim-perceptron").threshold)
    assert "may trip every shot" in cautions(5.0)


def test_missing_signals_are_named_unless_a_constant_stands_in():
    with pytest.raises(
        InputError, match=r"data\.csv lacks signals: greenwald needs n_e, a_minor\."
    ):
        require_signals(load_setup("aug", ["greenwald"]).outline(), ["ip"], "data.csv")
    require_signals(load_setup("cmod", ["greenwald"]).outline(), ["ip", "n_e"], "data.csv")


def test_flags_win_over_a_settings_file_whose_paths_start_at_its_folder(tmp_path):
    save(load_model("greenwald"), tmp_path / "mine.toml")
    (tmp_path / "site.toml").write_text(
        'machine = "aug"\nmodel = ["mine.toml", "collisionality"]\nadvise = "edge-greenwald"\n'
        "threshold = { mine = 0.8, collisionality = 2 }"
    )
    setup = load_settings(tmp_path / "site.toml", machine="tcv", threshold={"mine": 0.9}).setup()
    assert setup.machine.name == "tcv"
    assert [each.threshold for each in setup.detectors] == [0.9, 2, 1]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "kept"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(path) as draft:
        draft.write_text(f"{1 / 0}")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
