"""The binary file of a classifier's weights."""

import hashlib
import io
import json
import pickle

import numpy as np
import pytest

from rtpredict.spec.errors import InputError
from rtpredict.spec.model import load_model, save_model, steps
from rtpredict.spec.setup import Setup, load_setup
from tests.classifiers import EVERY_KIND, forest, network


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_model_comes_back_from_its_files_and_from_a_set_up(tmp_path, kind):
    model = EVERY_KIND[kind]()
    save_model(model, tmp_path / "model.toml")
    setup = load_setup("sim", [tmp_path / "model.toml"])
    assert setup.detectors[0].model == model
    assert (tmp_path / "model.toml").stat().st_size < 500
    for path in tmp_path.iterdir():
        path.unlink()
    travelled = Setup.model_validate(json.loads(setup.model_dump_json()))
    assert travelled == setup and travelled.id == setup.id


def test_the_hash_covers_the_weights_and_not_their_file_name(tmp_path):
    assert forest(11).digest() == forest(11).digest() != forest(12).digest()
    save_model(forest(), tmp_path / "a.toml")
    save_model(forest(), tmp_path / "b.toml")
    assert load_model(tmp_path / "a.toml").digest() == load_model(tmp_path / "b.toml").digest()


def test_a_new_model_of_the_same_name_leaves_the_old_one_its_weights(tmp_path):
    save_model(forest(11), tmp_path / "model.toml")
    (tmp_path / "model.toml").rename(tmp_path / "old.toml")
    save_model(forest(12), tmp_path / "model.toml")
    assert load_model(tmp_path / "old.toml") == forest(11)


def test_damaged_or_missing_weights_are_named(tmp_path):
    save_model(forest(), tmp_path / "model.toml")
    (file,) = tmp_path.glob("*.npz")
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match="damaged or belongs to another model"):
        load_model(tmp_path / "model.toml")
    file.unlink()
    with pytest.raises(InputError, match=f"there is no .*{file.name}; copy it"):
        load_model(tmp_path / "model.toml")


def with_content(folder, model, content):
    """The model's file, with the right hash for these other weights."""
    path = folder / "model.toml"
    save_model(model, path)
    next(folder.glob("*.npz")).write_bytes(content)
    hashes = f'"{model.weights.sha256}"', f'"{hashlib.sha256(content).hexdigest()}"'
    path.write_text(path.read_text().replace(*hashes))
    return path


@pytest.mark.parametrize(
    ("make", "name", "change", "message"),
    [
        (forest, "format_version", lambda old: old + 1, "upgrade rtpredict"),
        (forest, "inputs", lambda old: old + 1, "the weights take 5, not 4"),
        (forest, "kinds", lambda old: ["float32", "loop"], "not a valid 'loop'"),
        (forest, "1.features", lambda old: np.where(old < 0, old, 4), "not a valid 'trees'"),
        (forest, "1.features", lambda old: old[::-1], "not a valid 'trees'"),
        (forest, "1.features", abs, "not a valid 'trees'"),
        (forest, "1.sizes", lambda old: old[1:], "not a valid 'trees'"),
        (forest, "1.numbers", lambda old: old * np.nan, "NaN"),
        (forest, "1.numbers", lambda old: old.astype(object), "allow_pickle=False"),
        (network, "0.reads", lambda old: old + 1, "reads a unit that does not exist"),
        (network, "0.reads", lambda old: old - 1, "reads a unit that does not exist"),
        (network, "0.numbers", lambda old: old[1:], "not a valid 'dense'"),
        (network, "0.numbers", lambda old: np.ones((5, 10**6), "i1"), "limit is 1,000,000"),
    ],
)
def test_weights_that_the_engine_could_not_safely_run_are_refused(
    tmp_path, make, name, change, message
):
    model, file = make(), io.BytesIO()
    arrays = dict(np.load(io.BytesIO(model.weights.content)))
    np.savez(file, **arrays | {name: change(arrays[name])})
    with pytest.raises(InputError, match=message):
        load_model(with_content(tmp_path, model, file.getvalue()))


def test_weights_of_version_1_open_and_are_still_summed_in_float64(tmp_path):
    model, file = network(), io.BytesIO()
    arrays = dict(np.load(io.BytesIO(model.weights.content)))
    single = arrays["0.numbers"].astype(np.float32)
    np.savez(file, **arrays | {"format_version": 1, "0.numbers": single})
    numbers = load_model(with_content(tmp_path, model, file.getvalue())).steps[0].numbers
    assert numbers.dtype == np.float64 and (numbers == single).all()


def test_a_pickle_and_a_file_that_unpacks_too_far_are_refused(tmp_path):
    with pytest.raises(InputError, match="not a file of weights"):
        load_model(with_content(tmp_path, forest(), pickle.dumps([1])))
    file = io.BytesIO()
    np.savez_compressed(file, zeros=np.zeros(steps.MAX_UNPACKED_BYTES, "i1"))
    with pytest.raises(InputError, match="bytes, and the limit is"):
        load_model(with_content(tmp_path, forest(), file.getvalue()))
