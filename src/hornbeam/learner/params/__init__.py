"""From XGBoost's parameters, under any of their spellings, to one typed and validated object."""
