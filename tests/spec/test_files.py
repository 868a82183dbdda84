import resource
from contextlib import contextmanager

import pytest

from rtpredict.spec.errors import InputError, RunError
from rtpredict.spec.files import OutputKind, output_file, replacing

NOTE = OutputKind("a note", announce=True, tag="note", comment="# {}")


@contextmanager
def disk_with(room):
    """Writing a file past this many bytes fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def write(path, text, **options):
    with output_file(path, NOTE, **options) as draft:
        draft.write_text(text)


def test_only_a_marked_file_is_replaced_without_force(tmp_path, caplog):
    path = tmp_path / "a.txt"
    path.write_text("mine")
    with pytest.raises(InputError, match=r"not marked as a note.*force"):
        write(path, "# note 1")
    assert path.read_text() == "mine"
    write(path, "# note 1", force=True)
    write(path, "# note 2")
    assert path.read_text().startswith("# note 2\n# rtpredict note crc32:")
    assert caplog.text.count("has been replaced") == 2


@pytest.mark.parametrize("edit", [lambda x: x.replace("1", "7", 1), lambda x: x + "y = 2"])
def test_an_edited_file_is_replaced_only_by_force(edit, tmp_path):
    path = tmp_path / "a.txt"
    write(path, "x = 1")
    path.write_text(edited := edit(path.read_text()))
    with pytest.raises(InputError, match=r"has been edited.*force"):
        write(path, "x = 1")
    assert path.read_text() == edited
    write(path, "x = 1", force=True)
    write(path, "x = 2")


def test_force_does_not_replace_an_input(tmp_path):
    path, link = tmp_path / "a.txt", tmp_path / "link.txt"
    path.write_text("# note")
    link.symlink_to(path)
    with pytest.raises(InputError, match="also an input"):
        write(path, "new", force=True, inputs=[link])


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    path = tmp_path / "a.txt"
    with pytest.raises(InputError, match="not marked"), output_file(path, NOTE):
        path.write_text("mine")
    assert path.read_text() == "mine"
    assert list(tmp_path.iterdir()) == [path]


def test_a_full_disk_names_the_file_and_keeps_the_old_one(tmp_path):
    path = tmp_path / "a.txt"
    write(path, "# note")
    old = path.read_text()
    with (
        pytest.raises(RunError, match=f"^cannot write {path}: "),
        disk_with(10),
        output_file(path, NOTE) as draft,
        replacing(draft) as inner,
    ):
        inner.write_text("# note" * 10)
    assert path.read_text() == old
