"""A classifier's computation as a list of steps, and the binary file that holds them.

Every number that a classifier computes is a unit. The first units are its inputs, each step adds
more, and the last unit is the probability. docs/importing.md describes the file.
"""

import io
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 2

MAX_STEPS = 10_000
MAX_UNITS = 1_000_000  # With each frame that a memory holds.
MAX_WEIGHTS = 1_000_000  # In all the dense steps. Those that steps share count once.
MAX_PRODUCTS = 20_000_000  # The same, counted for each step.
MAX_WINDOW = 4_096  # Frames.
MAX_TREES = 10_000
MAX_NODES = 4_000_000
MAX_TREE_INPUTS = 511  # With the index of a node's child, this fits in 31 bits.
MAX_UNPACKED_BYTES = 64 * 2**20

# These act on each unit by itself. `float32` rounds it to that precision.
FUNCTIONS = ("float32", "sigmoid", "relu", "tanh", "exp", "log", "sqrt", "erf", "softplus")
# These act on pairs of units. `greater` gives 1 or 0.
PAIR_FUNCTIONS = ("add", "subtract", "multiply", "divide", "power", "minimum", "maximum", "greater")
# These act on pairs too, and are the only steps that can end a NaN. `above` and `equal` give 1 or
# 0, and 0 for NaN. `gate` gives the second unit, or 0 if the first is 0.
SELECTIONS = ("above", "equal", "gate")

LEAF = -1  # In place of a node's feature.

Array = NDArray[Any]
_NONE = np.zeros(0, np.int32)


class Step(NamedTuple):
    """`kind` is one of the functions above, or one of these.

    dense: `numbers` has a row of biases, and then a row of weights for each unit that it reads.
        If they are float32, the sums may be too.
    memory: the values that the units it reads had `frames` ago, or 0. They may come after it.
    window: the unit that it reads once it has seen `frames` frames, and NaN before that.
    trees: the sum of one leaf from each tree. A tree lists its nodes level by level, so its split
        number k has the children 2k + 1 and 2k + 2. The second is for a value above the split's.
    """

    kind: str
    reads: Array  # The numbers of units. A function of pairs has two rows of them.
    numbers: Array = _NONE  # Of trees: the value of each split or leaf.
    features: Array = _NONE  # Of trees: for each node, an index into `reads`, or LEAF.
    sizes: Array = _NONE  # Of trees: how many nodes each has.

    @property
    def width(self) -> int:
        """How many units it adds."""
        if self.kind == "trees":
            return 1
        return int(self.numbers.shape[1] if self.kind == "dense" else self.reads.shape[-1])

    @property
    def frames(self) -> int:
        """Of a memory or a window: its one number, or 1 if it has none."""
        return int(self.numbers[0]) if self.numbers.size else 1


def first_children(trees: Step) -> Array:
    """For each node, where its first child is among all the nodes, if it is a split."""
    splits = trees.features != LEAF
    earlier = np.cumsum(splits, dtype=np.int32) - splits
    # Every tree up to a node's own has one node that is no child: its root.
    roots = np.repeat(np.arange(1, len(trees.sizes) + 1, dtype=np.int32), trees.sizes)
    children: Array = 2 * earlier + roots
    return children


def _are_trees(step: Step) -> bool:
    features, sizes = step.features, step.sizes
    if not (sizes.ndim == 1 and len(sizes) and 0 < sizes.min() <= sizes.max() <= MAX_NODES):
        return False
    if not features.shape == step.numbers.shape == (sizes.sum(),):
        return False
    if features.min() < LEAF or features.max() >= len(step.reads):
        return False
    splits = np.add.reduceat(features != LEAF, np.cumsum(sizes) - sizes, dtype=np.int32)
    descends = first_children(step) > np.arange(len(features), dtype=np.int32)
    return bool((sizes == 2 * splits + 1).all() and descends.all())


def _is_well_formed(step: Step) -> bool:
    reads, numbers = step.reads, step.numbers
    whole = all(array.dtype.kind == "i" for array in (reads, step.features, step.sizes))
    if not whole or numbers.dtype.kind not in "fi":
        return False
    if step.kind in PAIR_FUNCTIONS + SELECTIONS:
        return reads.ndim == 2 and len(reads) == 2
    if reads.ndim != 1:
        return False
    if step.kind == "dense":
        return numbers.ndim == 2 and len(numbers) == len(reads) + 1
    if step.kind in ("memory", "window"):
        counted = numbers.shape in ((0,), (1,)) and numbers.dtype.kind == "i"
        counted &= step.kind == "memory" or numbers.size == reads.size == 1
        return counted and 0 < step.frames <= MAX_WINDOW
    return _are_trees(step) if step.kind == "trees" else step.kind in FUNCTIONS


def check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"it has {count:,} {what}, and the limit is {limit:,}")


def _weights(steps: Sequence[Step]) -> int:
    dense = (step for step in steps if step.kind == "dense" and step.reads.size)
    return sum({id(step.numbers): step.numbers.size for step in dense}.values())


def check(steps: Sequence[Step], inputs: int) -> None:
    """Raise a `ValueError` unless the engine, which checks no index, can safely run these."""
    trees = [step for step in steps if step.kind == "trees"]
    products = sum(step.numbers.size for step in steps if step.kind == "dense")
    check_size(len(steps), MAX_STEPS, "steps")
    check_size(_weights(steps), MAX_WEIGHTS, "weights")
    check_size(products, MAX_PRODUCTS, "multiplications in a frame")
    check_size(sum(step.sizes.size for step in trees), MAX_TREES, "trees")
    check_size(sum(step.features.size for step in trees), MAX_NODES, "nodes")
    check_size(max([0, *(step.reads.size for step in trees)]), MAX_TREE_INPUTS, "inputs to a tree")
    for number, step in enumerate(steps):
        if not _is_well_formed(step) or not step.width:
            raise ValueError(f"step {number} is not a valid {step.kind!r}")
        if np.isnan(step.numbers).any():
            raise ValueError(f"step {number} has a weight that is NaN")
    units = inputs + sum(step.width for step in steps)
    held = sum(step.width * (step.frames - 1) for step in steps if step.kind == "memory")
    check_size(units + held, MAX_UNITS, "units")
    for number, step in enumerate(steps):
        readable = units if step.kind == "memory" else inputs
        if ((step.reads < 0) | (step.reads >= readable)).any():
            raise ValueError(f"step {number} reads a unit that does not exist")
        inputs += step.width


def in_words(steps: Sequence[Step]) -> str:
    """Such as `100 trees with 10,958 nodes`."""
    if trees := [step.sizes for step in steps if step.kind == "trees"]:
        sizes = np.concatenate(trees)
        sizes = sizes[sizes > 1]  # A tree of one leaf is only a base value.
        return f"{len(sizes):,} tree{'s' * (len(sizes) != 1)} with {sizes.sum():,} nodes"
    words = f"a network of {_weights(steps):,} weights"
    if steps[-1].kind == "window":
        return f"{words} on the last {steps[-1].frames} frames"
    return f"{words} with a memory" if any(step.kind == "memory" for step in steps) else words


def in_float64(steps: Sequence[Step]) -> list[Step]:
    """The same steps, with every dense one summed in float64."""
    shared = {id(step.numbers): step.numbers for step in steps if step.kind == "dense"}
    wide = {key: numbers.astype(np.float64) for key, numbers in shared.items()}
    return [step._replace(numbers=wide.get(id(step.numbers), step.numbers)) for step in steps]


def pack(steps: Sequence[Step], inputs: int) -> bytes:
    """NumPy's .npz format. The same steps always give the same bytes."""
    arrays: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "inputs": inputs,
        "kinds": np.array([step.kind for step in steps], str),
    }
    owners: dict[int, int] = {}  # The first step that has each array of numbers.
    for number, step in enumerate(steps):
        if step.kind == "dense" and (owner := owners.setdefault(id(step.numbers), number)) < number:
            arrays[f"{number}.shares"], step = owner, step._replace(numbers=_NONE)
        for name in Step._fields[1:]:
            if (array := getattr(step, name)).size:
                arrays[f"{number}.{name}"] = array
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def _read_arrays(content: bytes) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            check_size(sum(each.file_size for each in members), MAX_UNPACKED_BYTES, "bytes")
            return {
                each.filename.removesuffix(".npy"): np.lib.format.read_array(
                    archive.open(each), allow_pickle=False
                )
                for each in members
            }
    except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError, RuntimeError) as error:
        raise ValueError(f"not a file of weights: {error}") from None


def unpack(content: bytes) -> tuple[list[Step], int]:
    """The steps, checked, and how many inputs they take. Raises `ValueError`."""
    arrays = _read_arrays(content)
    version, inputs, kinds = (
        arrays.get(name, _NONE).tolist() for name in ("format_version", "inputs", "kinds")
    )
    if version not in (1, 2) or not isinstance(inputs, int) or not isinstance(kinds, list):
        raise ValueError(
            f"not weights of version 1 or {FORMAT_VERSION}; for a later version, upgrade rtpredict"
        )
    check_size(len(kinds), MAX_STEPS, "steps")
    steps = [
        Step(str(kind), *(arrays.get(f"{number}.{name}", _NONE) for name in Step._fields[1:]))
        for number, kind in enumerate(kinds)
    ]
    for number, step in enumerate(steps):
        if (owner := arrays.get(f"{number}.shares", _NONE).tolist()) in range(number):
            steps[number] = step._replace(numbers=steps[int(owner)].numbers)
    check(steps, inputs)
    return (in_float64(steps) if version == 1 else steps), inputs  # Version 1 summed in float64.
