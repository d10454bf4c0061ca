"""Trees as text, JSON, dot or a table, character for character as XGBoost gives them."""
