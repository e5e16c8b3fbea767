"""The arguments that name a data set, shared by the commands that read one."""

import argparse


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a folder, an annotation file, or tfds:NAME")
    parser.add_argument("--split", metavar="S", help="such as train, val, test, train+val or all")
    parser.add_argument("--images", metavar="DIR", help="the pictures, where they cannot be found from DATA")
