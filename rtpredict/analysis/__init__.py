"""Scoring, training and studies. Only the modules that fit models load SciPy or scikit-learn."""
