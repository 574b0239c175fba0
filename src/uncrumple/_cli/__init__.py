"""The `uncrumple` command. Commands import what they need when they run, so that `--help` is instant."""

import gc
from typing import Any

import click

from uncrumple import __version__
from uncrumple._cli.demo import demo
from uncrumple._cli.denoise import denoise
from uncrumple._cli.embed import embed
from uncrumple._cli.evaluate import evaluate
from uncrumple._cli.notes import described, publish_outputs, warnings_as_notes
from uncrumple._cli.transform import transform
from uncrumple._cli.tune import tune
from uncrumple._cli.update import update
from uncrumple._files import together


class Mistake(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the whole process, where frequent garbage collections would only search the libraries' modules."""
        gc.set_threshold(1_000_000, 10, 1000)
        try:
            return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()  # exiting collects too

    def invoke(self, ctx: click.Context) -> None:
        try:
            with warnings_as_notes(), together():
                super().invoke(ctx)
                publish_outputs()
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has gone.
        except (ValueError, OSError, ImportError, MemoryError) as error:
            if ctx.params["traceback"]:
                raise
            raise Mistake(described(error)) from error


@click.group(
    cls=_Commands,
    commands=[demo, embed, transform, update, denoise, evaluate, tune],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="uncrumple")
@click.option("--traceback", is_flag=True, help="Show where an error arose, for a bug report.")
def main(traceback: bool) -> None:
    """Find the manifold under a noisy point cloud and map it, keeping neighbours, distances and loops.

    Start with `uncrumple demo`, then `uncrumple embed YOUR_FILE --plot map.png`.
    """
