import pytest

from rtpredict.analysis.examples import prepare
from rtpredict.analysis.perceptron import PerceptronRecipe
from rtpredict.simulator import simulate
from rtpredict.spec.machine import load_machine


@pytest.fixture(scope="session")
def sim_shots():
    return list(simulate("sim", 120, seed=11))


@pytest.fixture(scope="session")
def sim_examples(sim_shots):
    recipe = PerceptronRecipe()
    return prepare(sim_shots, load_machine("sim"), [*recipe.quantities, *recipe.helpful])
