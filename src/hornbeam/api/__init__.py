"""XGBoost's API: matrices, the Booster, train, cv and callbacks."""
