# Rebuilds every fitted model and the MAST profile. docs/models.md has their cards.

RTPREDICT := $(BIN)/rtpredict

MAST_CREDIT := --source "UKAEA's FAIR-MAST archive (CC BY-SA 4.0), as extracted in \
mladen1312/FusionMind-4-CausalPlasma at 1953dccd. Disruptions and flat-tops are model-labelled, \
by rule." --terms "For research and evaluation only: the licence of its training data does not \
allow production use."
MAST_NETWORK := --inputs ip,n_e,q95,q_axis,li,beta_n,beta_p,kappa,tribot,tritop,a_minor,wmhd,p_input,greenwald_fraction \
	--trends 2,20,60 --hidden 16 --fits 10 --loss shots --f-factor 4

.PHONY: sim-models mast-models mast-study

models: sim-models mast-models

# Numbered apart from the shots that `simulate` makes by default.
sim-models: install
	mkdir -p build
	$(RTPREDICT) simulate --machine sim --count 600 --seed 2005 --first 900000 -o build/sim-seed-2005.parquet
	$(RTPREDICT) train perceptron build/sim-seed-2005.parquet --machine sim --f-factor 2 \
		--source "From rtpredict simulate --machine sim --count 600 --seed 2005 --first 900000." \
		-o models/sim-perceptron.toml

mast-models: install
	$(RTPREDICT) calibrate $(MAST) --machine mast -o models/machines/mast.toml
	$(RTPREDICT) train perceptron $(MAST) --machine mast --without locked_mode $(MAST_CREDIT) \
		-o models/mast-perceptron.toml
	$(RTPREDICT) train perceptron $(MAST) --machine mast $(MAST_NETWORK) $(MAST_CREDIT) \
		-o models/mast-network.toml

mast-study: install
	$(RTPREDICT) study forest $(MAST) --machine mast $(MAST_NETWORK)
