"""`rtpredict.train`."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from rtpredict.analysis import training
from rtpredict.analysis.examples import read_examples
from rtpredict.analysis.validation import Folds
from rtpredict.api import recipes
from rtpredict.api.display import Block, Result
from rtpredict.api.evaluate import Scores
from rtpredict.api.keywords import require_choice, verb
from rtpredict.api.read import Source, read_source
from rtpredict.api.setups import log_cautions
from rtpredict.report.tables import evidence_in_words
from rtpredict.spec.errors import PLURAL_KEYWORDS, InputError, option
from rtpredict.spec.files import OutputKind, output_file
from rtpredict.spec.machine import profile_of
from rtpredict.spec.model import Model, load_model, save_model
from rtpredict.spec.setup import Setup, place
from rtpredict.spec.verbs import (
    ModelFileOptions,
    TrainAnyKind,
    TrainBoundary,
    TrainForest,
    TrainOptions,
    TrainPerceptron,
)

MODEL = OutputKind("a model from this same command", announce=True, tag="model", comment="# {}")
# The settings of each kind, and the function that makes its recipe of them.
KINDS: dict[str, tuple[type[TrainOptions], Callable[..., training.Trainable]]] = {
    "perceptron": (TrainPerceptron, recipes.perceptron),
    "boundary": (TrainBoundary, recipes.boundary),
    "forest": (TrainForest, recipes.forest),
}


def model_file(
    path: str | Path, command: str | None, force: bool, inputs: Iterable[Path] = ()
) -> AbstractContextManager[Path]:
    """Only force replaces a model that was edited, or that another command made."""

    def is_marked(old: Path) -> bool:
        return command is not None and load_model(old.absolute()).origin.command == command

    return output_file(path, MODEL._replace(is_marked=is_marked), force=force, inputs=inputs)


@dataclass(frozen=True, repr=False)
class Trained(Result):
    """A frozen model, fitted to all the shots. Any verb takes this among its `models`."""

    name: str
    model: Model
    threshold: str  # When it alarms, in words.
    folds: Folds | None
    held_out: Scores | None  # Of the same recipe over the folds, if they could be scored.
    offer: recipes.Offer
    path: Path | None = None  # Where it was written.

    def _scores(self) -> Scores:
        if self.held_out is None:
            raise InputError(
                f"{self.name} has no held-out score; train it with {option('folds', 5)}"
            )
        return self.held_out

    @property
    def summary(self) -> dict[str, Any]:
        """The score on held-out shots, as `evaluate` gives it, and the model's inputs."""
        inputs = {"inputs": self.model.input_names, "inputs_left_out": self.offer.left_out}
        return self._scores().summary | inputs

    @property
    def shots(self) -> pl.DataFrame:
        """Each shot's outcome under a model that was fitted without it."""
        return self._scores().shots

    @property
    def trace(self) -> pl.DataFrame:
        """Each frame's score under a model that was fitted without its shot."""
        return self._scores().trace

    def save(self, path: str | Path, *, force: bool = False) -> None:
        with model_file(path, self.model.origin.command, force) as draft:
            save_model(self.model, draft, Path(path).stem)

    def as_json(self) -> dict[str, Any]:
        scores: dict[str, Any] = {"summary": None, "shots": []}
        if self.held_out:
            scores = self.held_out.as_json() | {"summary": self.summary}
        return scores | {"model": {"name": self.name, "threshold": self.model.threshold}}

    def blocks(self) -> list[Block]:
        start = f"Wrote {self.path}: " if self.path else ""
        model = self.model
        made = f"{start}{model.description} Fitted to {model.origin.source}\n{self.threshold}"
        made += "\n" + evidence_in_words(model.evidence, self.offer.machine.mitigation_time)
        if self.held_out is None:
            return [made, self.offer.note]
        heading, *rest = self.held_out.blocks()
        return [made, self.offer.note, f"On held-out shots, {self.folds}:\n{heading}", *rest]


def call_in_words(name: str, first: list[str], machine: str, keywords: dict[str, Any]) -> str:
    """The call as a model's origin records it. A table of labels is named by its type."""

    def shown(value: object) -> str:
        plain = isinstance(value, str | int | float | list | tuple | range | dict)
        if isinstance(value, Path):
            return repr(value.name)
        return repr(value) if plain else f"<{type(value).__name__}>"

    given = [f"{name}={shown(value)}" for name, value in keywords.items() if value is not None]
    return f"rtpredict.{name}({', '.join([*first, f'machine={machine!r}', *given])})"


@verb()
def train(archive: Source, kind: str = "perceptron", *, options: TrainAnyKind) -> Trained:
    """Fit a model to shots, score it on held-out shots, and freeze it.

    `kind` is perceptron, boundary or forest. `command` is recorded as the model's origin, in place
    of this call. Without `output` nothing is written.
    """
    require_choice("kind", kind, KINDS)
    settings, recipe_of = KINDS[kind]
    machine, path, force, command = options.machine, options.output, options.force, options.command
    profile = profile_of(machine)
    opened = read_source(archive, profile, options).archive
    offer = recipes.Offer(opened, profile)
    recipe = recipe_of(offer, options.narrowed(settings, f"a {kind}"))
    split = Folds.suiting(opened.numbers, options.folds, options.block) if options.folds else None
    # A table in memory may hold other shots at the next call, so that call is never the same one.
    same_command = command
    if command is None:
        files = [file.name for file in opened.paths]
        shown = repr(files[0]) if len(files) == 1 else f"<{len(opened.numbers)} shots>"
        given = {
            PLURAL_KEYWORDS.get(name, name): value
            for name, value in options.given().items()
            if name not in (*ModelFileOptions.model_fields, "all_figures")
        }
        command = call_in_words("train", [shown, repr(kind)], profile.name, given)
        same_command = command if len(files) == 1 else None
    read = [*opened.paths, *([Path(machine)] if isinstance(machine, str | Path) else [])]
    with model_file(path, same_command, force, read) if path else nullcontext() as draft:
        examples = read_examples(opened, profile, recipe.quantities, recipe.helpful, recipe.event)
        model, held_out = training.train(
            recipe,
            examples,
            split,
            source=options.source,
            terms=options.terms,
            command=command,
            force=force,
        )
        name = path.stem if path else kind
        detector = place(name, model, profile)
        if draft:
            save_model(model, draft, name)
    log_cautions(Setup(machine=profile, detectors=[detector]))
    scores = held_out and Scores(held_out.evaluation, lambda: held_out.traces, options.all_figures)
    return Trained(name, model, recipe.threshold_in_words(model), split, scores, offer, path)
