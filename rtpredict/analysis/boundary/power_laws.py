"""Maris's two ways to a power law, section 2.4, on logarithms.

In both, column 0 is the limited quantity, and the result is the logarithm of the prefactor with
the exponent of each other column that is kept.
"""

from math import log

import numpy as np
from scipy.special import stdtr
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from rtpredict.analysis.scoring.timeline import Flags
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.shot import Floats

PowerLaw = tuple[float, dict[int, float]]

MAX_P_VALUE = 0.05
CONSTANT = 1e-6  # A logarithm that varies less than this can only act as a prefactor.


def _varying(logs: Floats) -> list[int]:
    return [column for column in range(1, logs.shape[1]) if logs[:, column].std() > CONSTANT]


def by_svm(logs: Floats, unstable: Flags, shots: int) -> PowerLaw:
    """A linear SVM over frames, with backward elimination by BIC."""
    centre, spread = logs.mean(axis=0), np.maximum(logs.std(axis=0), CONSTANT)
    standard = (logs - centre) / spread
    # In the likelihood the classes weigh the same. Precursors are a hundredth of the frames, and
    # without this a few hundred shots are too few to keep a feature that does play a part.
    balance = 0.5 / np.where(unstable, unstable.mean(), 1 - unstable.mean())

    def trial(kept: list[int]) -> tuple[float, list[int], Floats, float]:
        inputs = standard[:, [0, *kept]]
        svm = LinearSVC(C=1.0, dual=False, intercept_scaling=10).fit(inputs, unstable)
        # An SVM has no likelihood, so Platt's sigmoid gives it one.
        margins = svm.decision_function(inputs)[:, None]
        platt = LogisticRegression(solver="newton-cholesky").fit(margins, unstable, balance)
        logits = platt.decision_function(margins)
        misfit = np.mean(balance * np.logaddexp(0, np.where(unstable, -logits, logits)))
        # Frames of a shot are not independent, so the shots count as the samples. Equation 5.
        bic = 2 * shots * misfit + (len(kept) + 1) * log(shots)
        return bic, kept, svm.coef_[0], svm.intercept_[0]

    best = trial(_varying(logs))
    while kept := best[1]:
        fewer = [trial([other for other in kept if other != column]) for column in kept]
        simpler = min(fewer, key=lambda found: found[0])
        if simpler[0] >= best[0]:
            break
        best = simpler
    _, kept, weights, bias = best
    slopes = weights / spread[[0, *kept]]
    if slopes[0] <= 0:
        raise InputError(
            "in these shots, danger does not rise with the limited quantity, so they show no such "
            f"limit; keep only density limits with {option('cause')}, or give a {option('scaling')}"
        )
    offset = slopes @ centre[[0, *kept]] - bias
    return offset / slopes[0], dict(zip(kept, (-slopes[1:] / slopes[0]).tolist(), strict=True))


def by_regression(logs: Floats) -> PowerLaw:
    """Least squares over a row an event, pruned until every p-value is below 0.05."""
    kept = _varying(logs)
    if len(logs) < len(kept) + 2:
        raise InputError(
            f"a regression on {len(kept)} features needs {len(kept) + 2} density limits that have "
            f"them all, and these shots hold {len(logs)}; add shots"
        )
    while True:
        design = np.column_stack([np.ones(len(logs)), logs[:, kept]])
        inverse = np.linalg.pinv(design)
        terms = inverse @ logs[:, 0]
        freedom = len(logs) - len(terms)
        variance = np.sum((design @ terms - logs[:, 0]) ** 2) / freedom
        errors = np.sqrt(variance * np.sum(inverse**2, axis=1)) + 1e-12
        p_values = 2 * stdtr(freedom, -np.abs(terms / errors))[1:]
        if not kept or p_values.max() < MAX_P_VALUE:
            return terms[0], dict(zip(kept, terms[1:].tolist(), strict=True))
        del kept[int(p_values.argmax())]
