"""Standing in for XGBoost, so that programs and tools that import ``xgboost`` get Hornbeam."""
