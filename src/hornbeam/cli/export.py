"""Write a model as an ONNX file, which is scored without Hornbeam."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a model file from Hornbeam or XGBoost")
    add("--output", required=True, type=Path, metavar="OUT", help="the .onnx file to write")


def run(arguments: argparse.Namespace) -> None:
    from hornbeam.api.booster import Booster, up_to_best
    from hornbeam.api.onnx.export import to_onnx
    from hornbeam.io.formats import check_output
    from hornbeam.model.display.words import counted
    from hornbeam.model.formats.atomic import write_atomically

    output = arguments.output.expanduser()
    check_output(output, [arguments.model.expanduser()])
    if output.suffix.lower() != ".onnx":
        raise ValueError(f"{output}: export writes ONNX, so the name must end in .onnx")
    booster = Booster(model_file=arguments.model)
    if booster._model.estimator_type and (stop := up_to_best(booster)[1]):  # as the estimator in the file predicts
        booster = booster[:stop]
    model = booster._model
    exported = to_onnx(model, is_classifier=model.estimator_type == "classifier" or bool(model.metadata.classes))
    write_atomically(output, exported.SerializeToString())
    outputs = " and ".join(each.name for each in exported.graph.output)
    print(f"Saved {arguments.output}: from {counted(len(exported.graph.input), 'input')} to {outputs}.")
