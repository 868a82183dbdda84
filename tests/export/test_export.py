import platform
import signal
import subprocess

import pytest

from rtpredict.export import sources, write_library
from rtpredict.export.check import Check
from rtpredict.spec.errors import InputError, RunError
from rtpredict.spec.messages import CANNOT_ARM, REASONS, SHADOW, STATES
from rtpredict.spec.setup import Setup, load_setup, place
from tests.engine import rigs
from tests.export.rigs import STRICT, build, output_of
from tests.support import rtpredict as command

FILES = ["example.c", "librtpredict.a", "librtpredict.so", "rtpredict.c", "rtpredict.h"]
FILES += ["selftest.c", "selftest.dat"]


@pytest.fixture
def setup(unoptimised):
    return load_setup("diii-d", ["collisionality"])


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_check_reaches_every_state_and_takes_each_detector_over_its_threshold(papers):
    assert names(papers.folder) == FILES
    coverage = papers.coverage
    assert coverage.states == set(STATES)
    # Both models need the current, so its loss makes them blind before it stops the arming.
    assert set(REASONS) - coverage.reasons == {REASONS[n] for n in (SHADOW, CANNOT_ARM)}
    assert min(coverage.highest_scores.values()) > 1
    assert min(coverage.refused, coverage.heartbeats) > 10


def test_the_command_takes_signals_in_order_and_checks_a_users_shots(tmp_path):
    from rtpredict import simulator
    from rtpredict.archive import write_shots

    shots = list(simulator.simulate("sim", 2))
    write_shots(shots, tmp_path / "shots.parquet")
    signals = "spare,ip,bt,a_minor,r_major,kappa,t_edge,n_edge,n_e"
    models = "--machine", "sim", "--model", "collisionality", "--advise", "greenwald"
    models += "--request", "collisionality-2025"
    folder = tmp_path / "new" / "a folder"
    flags = "--signals", signals, "--check", tmp_path / "shots.parquet", "-o", folder
    said = command("export", *models, *flags).stdout
    assert f'RTP_SIGNAL_NAMES "{signals}"' in (folder / "rtpredict.h").read_text()
    setup = load_setup("sim", ["collisionality"], ["greenwald"], request=["collisionality-2025"])
    made_up = write_library(setup, tmp_path / "again", signals.split(",")).frames
    assert f"{made_up + sum(len(shot.time) for shot in shots):,} frames" in said
    for name in FILES[:-1]:  # The same set-up always gives the same bytes.
        assert (folder / name).read_bytes() == (tmp_path / "again" / name).read_bytes()
    assert (folder / FILES[-1]).stat().st_size > (tmp_path / "again" / FILES[-1]).stat().st_size


@pytest.mark.parametrize(
    ("array", "field", "change", "seen_in"),
    [
        ("weights", slice(-1, None), 1 + 1e-15, "(score|density_limit)"),
        ("channels", "max_age", 2, "(score|signal_status)"),
        ("checks", "usual_low", 0, "(score|signal_status)"),
        ("settings", "level_time", 2, "armed"),
    ],
)
def test_nothing_is_written_if_the_program_differs(
    setup, tmp_path, monkeypatch, array, field, change, seen_in
):
    def spoilt(*given, sound=sources.assemble, **options):
        assembly = sound(*given, **options)
        getattr(assembly.program, array)[field] *= change
        return assembly

    monkeypatch.setattr(sources, "assemble", spoilt)
    with pytest.raises(RunError, match=rf"differ in .*{seen_in}.*nothing was written"):
        write_library(setup, tmp_path / "new" / "folder")
    assert not names(tmp_path)


@pytest.mark.parametrize(
    ("sound", "spoilt", "message"),
    [
        ("(state, seconds, false)", "(state, seconds / 2, false)", "on silence"),
        ("state, now, 0.0))", "state, NAN, 0.0))", "on a wall clock"),
        ("0.0)) return 0;", "0.0)) return 1;", "differ in accepted, on frames that are"),
        ("    kernel_silence(", "__builtin_abort(); kernel_silence(", "failed in its check"),
    ],
)
def test_an_earlier_export_stays_if_the_code_differs(
    papers, setup, monkeypatch, sound, spoilt, message
):
    before = [(papers.folder / name).read_bytes() for name in FILES]
    library = sources.library
    monkeypatch.setattr(sources, "library", lambda *given: library(*given).replace(sound, spoilt))
    with pytest.raises(RunError, match=message):
        write_library(setup, papers.folder)
    assert [(papers.folder / name).read_bytes() for name in names(papers.folder)] == before


def test_it_replaces_its_own_files_but_not_an_edited_example(papers, setup, tmp_path):
    for name in FILES:
        (tmp_path / name).write_bytes((papers.folder / name).read_bytes())
    write_library(setup, tmp_path)
    assert "for diii-d" in (tmp_path / "rtpredict.h").read_text()
    edited = (tmp_path / "example.c").read_text() + "/* A week of work. */\n"
    (tmp_path / "example.c").write_text(edited)
    with pytest.raises(InputError, match=r"example\.c exists, and is not marked as an unedited"):
        write_library(setup, tmp_path)
    assert (names(tmp_path), (tmp_path / "example.c").read_text()) == (FILES, edited)
    write_library(setup, tmp_path, force=True)
    assert (tmp_path / "example.c").read_text() != edited


@pytest.mark.parametrize("name", FILES[1:])
def test_it_keeps_a_file_of_the_same_name_that_it_did_not_write(setup, tmp_path, name):
    (tmp_path / name).write_text("Someone else's.")
    with pytest.raises(InputError, match="is not marked"):
        write_library(setup, tmp_path)
    assert names(tmp_path) == [name]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signals": ["ip", "bt"]}, "collisionality needs n_edge"),
        ({"signals": ["ip", "ip"]}, "ip is named twice"),
        ({"cpu": "pentium"}, "give one of .*native"),
    ],
)
def test_a_wrong_option_is_named(setup, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        write_library(setup, tmp_path / "folder", **options)
    assert not names(tmp_path)


def test_a_missing_or_broken_compiler_gets_a_clear_message(setup, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("CC", raising=False)
        patch.setenv("PATH", str(tmp_path))
        with pytest.raises(RunError, match=r"needs a C compiler, and `cc` was not found.*apt"):
            write_library(setup, tmp_path / "folder")
    monkeypatch.setenv("CC", "cc --no-such-option")
    with pytest.raises(RunError, match=r"failed:\n.*no-such-option"):
        write_library(setup, tmp_path / "folder")
    assert not names(tmp_path)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="a trap is SIGILL only on x86")
def test_a_processor_that_lacks_an_instruction_is_named_as_the_cause(papers, tmp_path):
    (tmp_path / "trap.c").write_text("int main(void) { __builtin_trap(); }\n")
    program = build(papers.folder, tmp_path / "trap.c", tmp_path / "trap")
    assert subprocess.run(program, cwd=tmp_path).returncode == -signal.SIGILL
    with (tmp_path / "data").open("wb") as data, pytest.raises(RunError, match="processor cannot"):
        Check(papers.setup, ["ip"], data).compare("a library", program)


def test_a_detector_that_the_check_cannot_exercise_is_not_passed_in_silence(
    tmp_path, caplog, unoptimised
):
    def export(model, **profile):
        machine = rigs.machine(**profile)
        write_library(Setup(machine=machine, detectors=[place("x", model, machine)]), tmp_path)

    with pytest.raises(InputError, match="x could not evaluate any frame"):
        export(rigs.boundary("n_e", 1e20, spare=0.5), plausible={"spare": (-2, -1)})
    assert not names(tmp_path)
    export(rigs.boundary("n_e", 1e30))
    assert "no frame of the check took x above its threshold" in caplog.text


def test_a_users_text_stays_text_in_c(tmp_path, unoptimised):
    awkward = 'a "b" */ /* ??/ %s $x ν \\'
    machine = rigs.machine(name=f"{awkward}\n#error")
    model = rigs.boundary("double", 5.0)  # A further signal, named as a keyword of C.
    model = model.model_copy(update={"origin": model.origin.model_copy(update={"terms": awkward})})
    write_library(Setup(machine=machine, detectors=[place(awkward, model, machine)]), tmp_path)
    said = output_of(build(tmp_path, tmp_path / "example.c", tmp_path / "example"))
    assert f"for {machine.name}, setup_id" in said
    assert said.endswith(f"ALARM from {awkward}\n")
    output_of("cc", "-std=c99", *STRICT, "-fsyntax-only", tmp_path / "rtpredict.c")
