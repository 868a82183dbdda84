from pathlib import Path

import pytest

from rtpredict.spec.errors import naming_flags, option


@pytest.mark.parametrize(
    ("given", "keyword", "flag"),
    [
        (["test_machine"], "test_machine=", "--test-machine"),
        (["column", "ip=[MA]"], "columns='ip=[MA]'", "--column 'ip=[MA]'"),
        (["labels", Path("a.csv")], "labels='a.csv'", "--labels a.csv"),
        (["folds", 0], "folds=0", "--folds 0"),
        (["force", True], "force=True", "--force"),
    ],
)
def test_an_option_is_named_as_the_user_gives_it(given, keyword, flag):
    with naming_flags():
        assert option(*given) == flag
    assert option(*given) == keyword
