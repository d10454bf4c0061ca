"""Model files: XGBoost's JSON and UBJSON, read and written through one document form."""
