import pytest

from tests.archive.samples import read, saved, table


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """The shots of `samples.table()`, from a plain file."""
    return read(saved(tmp_path_factory.mktemp("clean"), table()))
