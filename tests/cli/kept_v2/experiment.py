"""As people write one: importing it reads the arguments and clears a folder."""

import argparse
import os
import shutil

parser = argparse.ArgumentParser()
parser.add_argument("--out", default="baseline")
OUT = parser.parse_known_args()[0].out
shutil.rmtree(OUT, ignore_errors=True)
os.makedirs(OUT)
