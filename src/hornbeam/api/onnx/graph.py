"""An ONNX graph under construction. Only this module calls the ``onnx`` library.

A tensor is known by its name. NumPy's ``object`` type stands for text.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hornbeam.runtime.optional import require

_ML_DOMAIN = "ai.onnx.ml"
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
_OPSETS = {"": 21, _ML_DOMAIN: 5}  # the first with TreeEnsemble, whose splits can test a set of levels
_IR_VERSION = 10  # that of those opsets. The library's own may be too new for a runtime


class Graph:
    """Collects inputs, nodes and outputs. No name that it makes up is one of the ``reserved`` names."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._onnx = require("onnx", "Export to ONNX")
        self._taken = set(reserved)
        self._model = self._onnx.helper.make_model(
            self._onnx.GraphProto(name="hornbeam"),
            ir_version=_IR_VERSION,
            opset_imports=[self._onnx.helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            producer_name="hornbeam",
        )
        self._graph = self._model.graph

    def new_name(self, wanted: str) -> str:
        """The wanted name, with underscores after it if it is taken."""
        while wanted in self._taken:
            wanted += "_"
        self._taken.add(wanted)
        return wanted

    def add_input(self, name: str, dtype: DTypeLike, width: int, description: str) -> None:
        """An input of shape (rows, width). Its name must be reserved, or come from ``new_name``."""
        self._graph.input.append(self._declaration(name, dtype, (width,), description))

    def add_output(self, wanted_name: str, tensor: str, dtype: DTypeLike, row_shape: tuple[int, ...]) -> None:
        name = self.new_name(wanted_name)
        self._graph.node.add(op_type="Identity", input=[tensor], output=[name])
        self._graph.output.append(self._declaration(name, dtype, row_shape, ""))

    def apply(self, operator: str, *inputs: str | float | NDArray[Any], n_results: int = 1, **attributes: Any) -> str:
        """Add a node, and return its first result.

        An input that is not a tensor's name becomes a constant. An attribute that is an array becomes a tensor.
        """
        names = [each if isinstance(each, str) else self._constant(np.asarray(each)) for each in inputs]
        results = [self.new_name(f"{operator}_{len(self._taken)}") for _ in range(n_results)]
        domain = _ML_DOMAIN if operator in _ML_OPERATORS else ""
        node = self._graph.node.add(op_type=operator, domain=domain, input=names, output=results)
        for name, value in attributes.items():
            if isinstance(value, list):  # make_attribute would check the type of each of millions of integers
                node.attribute.add(name=name, type=self._onnx.AttributeProto.INTS, ints=value)
            else:
                plain = self._onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
                node.attribute.append(self._onnx.helper.make_attribute(name, plain))
        return results[0]

    def cast(self, tensor: str, dtype: DTypeLike) -> str:
        return self.apply("Cast", tensor, to=self._element_type(dtype))

    def finish(self) -> Any:
        """The ``onnx.ModelProto``."""
        return self._model

    def _constant(self, values: NDArray[Any]) -> str:
        name = self.new_name(f"constant_{len(self._taken)}")
        self._graph.initializer.append(self._onnx.numpy_helper.from_array(values, name))
        return name

    def _element_type(self, dtype: DTypeLike) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _declaration(self, name: str, dtype: DTypeLike, row_shape: tuple[int, ...], description: str) -> Any:
        shape = ["rows", *row_shape]
        return self._onnx.helper.make_tensor_value_info(name, self._element_type(dtype), shape, description)


def check_encodable(texts: Iterable[str], what: str) -> None:
    """Refuse text with a lone surrogate, since ONNX holds all text as UTF-8."""
    for text in texts:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError(f"{what} {text!r} is not valid Unicode, so ONNX cannot hold it") from None
