"""Runs exported models in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}


def session_of(exported):
    onnx.checker.check_model(exported, full_check=True)
    return onnxruntime.InferenceSession(exported.SerializeToString(), providers=["CPUExecutionProvider"])


def input_types(model):
    return {each.name: TYPES[each.type] for each in session_of(model.to_onnx()).get_inputs()}


def outputs_of(exported, rows, **others):
    """``rows`` is a matrix, or has a column under each input's name."""
    session = session_of(exported)
    feed = {}
    for each in session.get_inputs():
        values = others[each.name] if each.name in others else rows if type(rows) is np.ndarray else rows[each.name]
        feed[each.name] = np.asarray(values, TYPES[each.type]).reshape(-1, each.shape[1])
    outputs = session.run(None, feed)
    assert [list(values.shape[1:]) for values in outputs] == [each.shape[1:] for each in session.get_outputs()]
    return outputs


def assert_agrees(booster, rows, given=None, **others):
    """``given`` is what ONNX gets, if that differs from what Hornbeam gets."""
    expected = booster.inplace_predict(rows, strict_shape=True, **others)
    (found,) = outputs_of(booster.to_onnx(), rows if given is None else given, **others)
    np.testing.assert_allclose(found, expected, rtol=2e-6, atol=1e-6, strict=True)
