# Rebuilds every fitted model and the MAST profile. docs/models.md has their cards.

RTPREDICT := $(BIN)/rtpredict

MAST_CREDIT := --source "UKAEA's FAIR-MAST archive (CC BY-SA 4.0), as extracted in \
mladen1312/FusionMind-4-CausalPlasma at 1953dccd. Disruptions are model-labelled, by rule." \
--terms "For research and evaluation only: the licence of its training data does not allow \
production use."
# The archive's flat-top was drawn with hindsight, so the current arms the shots, as it would live.
ON_MAST = $(MAST) --machine mast --arming profile
MAST_NETWORK := --inputs ip,n_e,q95,q_axis,li,beta_t,beta_p,kappa,tribot,tritop,a_minor,greenwald_fraction \
	--trends 2,20,60,200 --hidden 16,8 --activation relu --clip 0.08 --fits 10 --loss shots --f-factor 4

.PHONY: sim-models mast-models mast-study

models: sim-models mast-models

# Numbered apart from the shots that `simulate` makes by default.
sim-models: install
	mkdir -p build
	$(RTPREDICT) simulate --machine sim --count 600 --seed 2005 --first 900000 -o build/sim-seed-2005.parquet
	$(RTPREDICT) train perceptron build/sim-seed-2005.parquet --machine sim --arming profile --f-factor 2 \
		--source "From rtpredict simulate --machine sim --count 600 --seed 2005 --first 900000." \
		-o models/sim-perceptron.toml --force

# The archive's ohmic power is only an estimate, so the profile is made without it.
mast-models: install
	$(RTPREDICT) calibrate $(MAST) --machine models/machines/mast.toml --arming profile \
		--column p_ohm_estimate=p_ohm -o models/machines/mast.toml
	$(RTPREDICT) train perceptron $(ON_MAST) --without locked_mode,p_input $(MAST_CREDIT) \
		-o models/mast-perceptron.toml --force
	$(RTPREDICT) train perceptron $(ON_MAST) $(MAST_NETWORK) --tune $(MAST_CREDIT) \
		-o models/mast-network.toml --force

# The network beside a forest: over folds, forward in time, and armed with hindsight.
mast-study: install
	$(RTPREDICT) study forest $(ON_MAST) $(MAST_NETWORK) --tune
	$(RTPREDICT) study forest $(ON_MAST) $(MAST_NETWORK) --tune --steps 4
	$(RTPREDICT) study folds $(MAST) --machine mast $(MAST_NETWORK)
