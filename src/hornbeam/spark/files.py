"""Spark's ``save`` and ``load``: a folder with ``metadata``, and models as JSON text. Nothing in it is a pickle."""

import json
import os
from dataclasses import asdict
from typing import Any, ClassVar, Self

import numpy as np
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReadable, MLReader, MLWritable, MLWriter

from hornbeam.api.booster import Booster, as_booster
from hornbeam.collective import Config
from hornbeam.spark.params import SparkXGBParams

_LINE_CHARACTERS = 1 << 22


class Saved(SparkXGBParams, MLReadable[Any], MLWritable):
    _holds_booster: ClassVar[bool] = False

    def write(self) -> MLWriter:
        """Get the writer that ``save`` uses. Call ``write().overwrite().save(path)`` to replace an existing folder.

        Returns
        -------
        pyspark.ml.util.MLWriter
            A writer for this estimator or model.

        Raises
        ------
        ValueError
            If an estimator's parameters hold code, such as callbacks. Code is never saved, and a model leaves it out.
        """
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Self]:
        """Get the reader that ``load`` uses. It does not read folders that ``xgboost.spark`` saved.

        Returns
        -------
        pyspark.ml.util.MLReader
            A reader for this class.
        """
        return _Reader(cls)


class _Writer(MLWriter):
    """A model leaves out what only training uses. An estimator that would lose something is refused."""

    def __init__(self, instance: Any) -> None:
        super().__init__()
        given = {param.name: value for param, value in instance._paramMap.items() if value is not None}
        earlier = given.pop("xgb_model", None)
        self._instance = instance
        self._params = {}
        self._models = {} if earlier is None else {"xgb_model": as_booster(earlier)}
        if instance._holds_booster:
            self._models = {"model": instance.get_booster()}
        for name, value in given.items():
            try:
                self._params[name] = json.loads(json.dumps(value, default=_plain))
            except TypeError:
                if not instance._holds_booster:
                    raise ValueError(
                        f"{name} holds code, which is never saved; clear it, and set it after load"
                    ) from None

    def saveImpl(self, path: str) -> None:  # noqa: N802 (Spark's name)
        spark = self.sparkSession
        extra = {"has_xgb_model": "xgb_model" in self._models}
        texts = {name: booster.save_raw("json").decode() for name, booster in self._models.items()}
        DefaultParamsWriter.saveMetadata(self._instance, path, spark, extra, self._params)
        for name, text in texts.items():
            lines = [(text[start : start + _LINE_CHARACTERS],) for start in range(0, len(text), _LINE_CHARACTERS)]
            spark.createDataFrame(lines, "value string").coalesce(1).write.text(f"{path}/{name}")


def _plain(value: Any) -> Any:
    if isinstance(value, Config):
        return asdict(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError


class _Reader(MLReader[Any]):
    def __init__(self, kind: type[Saved]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Any:
        metadata = DefaultParamsReader.loadMetadata(path, self.sparkSession)
        instance = self._kind()
        if metadata["class"] != f"{self._kind.__module__}.{self._kind.__name__}":
            raise ValueError(f"{path} holds a {metadata['class']}, not Hornbeam's {self._kind.__name__}")
        params = metadata["paramMap"]
        if "coll_cfg" in params:
            params["coll_cfg"] = Config(**params["coll_cfg"])
        if metadata["has_xgb_model"]:
            params["xgb_model"] = self._booster(f"{path}/xgb_model")
        if instance._holds_booster:
            vars(instance)["_booster"] = self._booster(f"{path}/model")
        return instance._resetUid(metadata["uid"])._set(**params)

    def _booster(self, path: str) -> Booster:
        """Read whole, since the parts of a long file come in any order."""
        files = self.sparkSession.read.text(path, wholetext=True).collect()
        return Booster(model_file="".join(file.value for file in files).replace("\n", "").encode())
