import polars as pl
import pytest

import rtpredict
from rtpredict.archive import open_archive
from rtpredict.spec.errors import InputError
from rtpredict.spec.shot import Label
from tests.archive.samples import read, saved, table


@pytest.fixture
def four(tmp_path):
    return saved(tmp_path, table([1, 2, 3, 4]))


def labels(path, **options):
    return {shot.number: shot.label for shot in read(path, **options)}


def listed(four, text, **options):
    return labels(four, labels=saved(four.parent, text, "list.csv"), **options)


def test_a_file_with_no_label_column_has_no_clean_shots(tmp_path):
    assert labels(saved(tmp_path, table().drop("time_until_disrupt"))) == {11: None, 12: None}


def test_a_shot_list_replaces_the_labels_and_leaves_the_rest_unlabelled(four):
    text = (
        "Campaign list\nShot;t_disrupt [ms];Cause;precursor_start;precursor_end\n"
        "2;300,5;density limit;0,2;0,29\n3;;;;\n\n99;100;other;;\n"
    )
    found = listed(four, text)
    assert found == {1: None, 2: Label(0.3005, "density limit", 0.2, 0.29), 3: Label(), 4: None}


def test_a_list_of_causes_keeps_the_times(four):
    found = listed(four, "shot,cause\n1,VDE\n2,none\n3,VDE\n")
    assert found == {1: Label(0.31, "VDE"), 2: Label(), 3: None, 4: Label()}


def test_spellings_of_one_cause_are_one(four):
    found = listed(four, "shot,t_dis,cause\n1,0.3,Locked\xa0 mode\n2,0.3,locked_mode\n")
    assert found[1] == found[2] == Label(0.3, "Locked mode")
    found = listed(four, "shot,t_dis,cause\n1,0.3,Impurete\u0301\0\n")
    assert found[1] == Label(0.3, "Impuret\xe9")


def test_a_disruption_at_an_unknown_time_is_not_clean(four, caplog):
    found = listed(four, "shot,disrupted,disruption_time\n1,yes,0.3\n2,yes,\n3,no,\n4,,\n")
    assert found == {1: Label(0.3), 2: None, 3: Label(), 4: None}
    assert "no label for shot 2, marked as disrupting at a time that is not given" in caplog.text


def test_zero_and_minus_one_mean_no_disruption(four):
    found = listed(four, "shot,disruption_time\n1,0.3\n2,0\n3,-1\n4,-999\n")
    assert list(found.values()) == [Label(0.3), Label(), Label(), Label()]


def test_time_may_count_down_to_the_disruption(tmp_path):
    rows = table([1]).with_columns(pl.col("time") - 0.31)
    assert labels(saved(tmp_path, rows)) == {1: Label(0.0)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("shot,disruption_time\n1,310\n2,290\n", r"disruption_time=\[ms\]"),
        ("shot,disruption_time [ms]\n1,0.31\n", r"disruption_time=\[s\]"),
        ("shot,disruption_time\n1,0.31\n1,0.2\n", "both 0.2 and 0.31"),
        ("shot,disruption_time,cause\n1,0.31,a{\n1,0.31,b\n", "both 'a{' and 'b'"),
        ("shot,disruption_time,disrupted\n1,0.31,0\n", "not disrupted"),
        ("shot,precursor_start,precursor_end\n1,0.3,0.2\n", "swap"),
        ("shot,time\n1,0.31\n", "columns='disruption_time=COLUMN"),
        ("number,disruption_time\n1,0.31\n", "no shot column"),
        ("shot,disruption_time\n1,#REF!\n", "line 2: disruption_time is '#REF!'"),
        ("shot,disruption_time\n1,soon\n", "line 2: disruption_time is 'soon'"),
    ],
)
def test_a_doubtful_list_gets_a_message(four, text, message):
    with pytest.raises(InputError, match=f"list.csv.*{message}"):
        listed(four, text)


def test_a_list_may_lie_among_the_shots_and_use_the_column_map(four):
    path = saved(four.parent, "shot,time\n1,0.25\n", "list.csv")
    assert labels(four.parent, labels=path, columns=["disruption_time=time"])[1] == Label(0.25)


def test_a_countdown_in_another_unit_is_noticed(tmp_path):
    path = saved(tmp_path, table().with_columns(pl.col("time_until_disrupt") * 1000))
    with pytest.raises(InputError, match="time_until_disrupt, state that column's unit"):
        read(path)


def test_shots_are_chosen_by_cause_with_the_quiet_ones(four):
    text = "shot,disruption_time,cause\n1,0.3,Density limit\n2,0.3,VDE\n3,,\n"
    assert list(listed(four, text, causes=["density-limit"])) == [1, 3]
    with pytest.raises(InputError, match="choose from Density limit, VDE"):
        listed(four, text, causes=["beta"])


def test_shots_are_chosen_by_number(four):
    assert open_archive(four, shots=[4, range(2, 3), range(4, 10**12)]).numbers == [2, 4]
    with pytest.raises(InputError, match="has no shot 9"):
        open_archive(four, shots=[1, 9])


def countdown(folder, until):
    """A shot of 2 s, with a `time_until_disrupt` for each time."""
    rows = [f"1,{step / 100},1e6,{until(step / 100):.2f}" for step in range(200)]
    return saved(folder, "\n".join(["shot,time,ip,time_until_disrupt", *rows]))


@pytest.mark.parametrize("mark", [0, -1, -999])
def test_a_mark_for_no_time_until_a_disruption_is_no_disruption(mark, tmp_path):
    assert read(countdown(tmp_path, lambda time: mark))[0].label == Label()


def test_a_countdown_of_the_wrong_sign_is_refused(tmp_path):
    assert read(countdown(tmp_path, lambda time: 1.5 - time))[0].label == Label(1.5)
    with pytest.raises(InputError, match="sign"):
        read(countdown(tmp_path, lambda time: time - 1.5))


def test_an_intentional_disruption_says_so_and_is_named_in_the_score():
    listed = pl.DataFrame(
        {
            "shot": [11, 12, 13, 14],
            "disruption_time": [0.29, 0.29, None, 0.29],
            "cause": [None, "VDE", None, "unintentional"],
            "Intentional_Disrupt": [True, True, True, False],
        }
    )
    rows = table([11, 12, 13, 14]).with_columns(armed=True)
    scores = rtpredict.evaluate(rows, "cmod", "greenwald", labels=listed)
    causes = ["intentional", "VDE (intentional)", None, "unintentional"]
    assert scores.shots["cause"].to_list() == causes
    assert scores.evaluation.remarks["intentional"] == [11, 12]
