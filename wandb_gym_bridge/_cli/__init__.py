"""The `wandb-gym-bridge` command."""

import click

from .doctor import doctor
from .render import render
from .run import run
from .upload import upload
from .view import view


@click.group(
    commands=[run, view, render, upload, doctor],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="wandb-gym-bridge")
def main() -> None:
    """Get an RL agent's videos into Weights & Biases."""
