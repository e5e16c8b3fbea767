"""`keras-frcnn export`: writes a TFLite file or a TF Serving folder."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .keras file")
    parser.add_argument("out", metavar="OUT", help="a .tflite file, or a folder for TF Serving")


def run(arguments: argparse.Namespace) -> None:
    from keras_frcnn.exporting import export

    print(export(arguments.model, arguments.out))
