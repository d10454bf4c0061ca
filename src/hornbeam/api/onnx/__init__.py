"""Export to ONNX. ``export.py`` joins the stages: inputs, the matrix of features, trees, and the inverse link."""
