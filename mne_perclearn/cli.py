"""The ``mne-perclearn`` command."""

import os
from pathlib import Path
from typing import Any

import click

from . import io, pipeline
from ._errors import InputError

_INPUT_DIR = click.Path(exists=True, file_okay=False, path_type=Path)
_OUTPUT_DIR = click.Path(file_okay=False, path_type=Path)
_INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_LABEL_FLAGS = ("--participant-label", "--participant_label")
_LEVELS = ("participant", "group")
_n_jobs_option = click.option(
    *("--n-jobs", "--n_jobs"),
    default=1,
    show_default=True,
    type=click.IntRange(-1, 1024),
    help="Number of processes; -1 is one per core.",
)


class _CommandGroup(click.Group):
    """Reports input, OS and memory errors as one message, with no traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        os.environ["MPLBACKEND"] = "Agg"
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except (OSError, MemoryError) as error:
            cause = str(error) or "Out of memory"
            hint = "Fix the cause and repeat the command; finished work is kept."
            raise click.ClickException(f"{cause}. {hint}") from error


class _BidsAppCommand(click.Command):
    """Accepts several labels after one ``--participant-label``, as BIDS Apps do."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        expanded: list[str] = []
        for arg in args:
            follows_label = len(expanded) > 1 and expanded[-2] in _LABEL_FLAGS
            if follows_label and not arg.startswith("-") and arg not in _LEVELS:
                expanded.append(_LABEL_FLAGS[0])
            expanded.append(arg)
        return super().parse_args(ctx, expanded)


@click.group(
    cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="mne-perclearn")
def main() -> None:
    """Perceptual-learning analyses, from a lab's files to BIDS derivatives."""


@main.command("demo")
@click.argument("directory", metavar="DIR", type=_OUTPUT_DIR)
@click.option(
    "--study",
    type=click.Choice(["facecar", "glass"]),
    default="facecar",
    show_default=True,
    help="After Diaz et al. 2017 (EEG) or Yang et al. 2014 (behaviour).",
)
@click.option("--full", is_flag=True, help="Simulate a study of the paper's size.")
@click.option(
    "--n-jobs", type=click.IntRange(1, 1024), help="Default: up to four cores."
)
def run_demo(directory: Path, **options: Any) -> None:
    """Simulate a study in DIR, convert it and analyse it."""
    click.echo(pipeline.run_demo(directory, **options))


@main.command("init")
@click.argument("path", type=_INPUT_DIR)
def print_draft_study(path: Path) -> None:
    """Print a draft study file for a source directory or a BIDS dataset."""
    click.echo(io.draft_study(path).rstrip("\n").encode())


@main.command("convert")
@click.argument("source_dir", type=_INPUT_DIR)
@click.argument("bids_dir", type=_OUTPUT_DIR)
@click.option("--config", type=_INPUT_FILE, help="Default: SOURCE_DIR/perclearn.toml.")
@click.option("--dry-run", is_flag=True, help="Check and report, but write nothing.")
@_n_jobs_option
def convert_study(source_dir: Path, bids_dir: Path, **options: Any) -> None:
    """Convert a lab's recordings and logs to a BIDS dataset."""
    click.echo(io.convert_to_bids(source_dir, bids_dir, **options))


@main.command("run", cls=_BidsAppCommand)
@click.argument("bids_dir", type=_INPUT_DIR)
@click.argument("output_dir", type=_OUTPUT_DIR, required=False)
@click.argument("level", type=click.Choice(_LEVELS), required=False)
@click.option(
    "--config", type=_INPUT_FILE, help="Default: BIDS_DIR/code/perclearn.toml."
)
@click.option(
    *_LABEL_FLAGS, multiple=True, metavar="L ...", help="Default: all subjects."
)
@_n_jobs_option
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
def run_analyses(
    bids_dir: Path, output_dir: Path | None, level: Any, **options: Any
) -> None:
    """Run every analysis that a BIDS dataset supports.

    OUTPUT_DIR defaults to BIDS_DIR/derivatives/mne-perclearn, and the level to both.
    """
    if level is None and str(output_dir) in _LEVELS:
        output_dir, level = None, str(output_dir)
    options["participant_label"] = options["participant_label"] or None
    click.echo(pipeline.run_pipeline(bids_dir, output_dir, level, **options))


if __name__ == "__main__":
    main()
