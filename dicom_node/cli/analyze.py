"""`angionode analyze`."""

import math
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option


def analyze(
    paths: Annotated[
        list[Path],
        Argument(help="DICOM files, pictures and clips, and folders of them.", readable=False),
    ],
    out: Annotated[Path, Option(help="Gets a folder for each input.", file_okay=False)],
    frame: Annotated[int | None, Option(min=1, help="Use this frame, counted from 1.")] = None,
    box: Annotated[
        str | None,
        Option(
            metavar="X0,Y0,X1,Y1",
            help="Measure the vessel through the middle of this box, however mild it is.",
        ),
    ] = None,
    as_run: Annotated[
        bool, Option("--as-run", help="Take a folder's numbered pictures as the frames of a run.")
    ] = False,
    pixel_mm: Annotated[
        str | None,
        Option(
            metavar="MM",
            help="A pixel's size at the heart, for inputs that state none: 0.2, or a height and a "
            "width such as 0.2x0.25.",
        ),
    ] = None,
    fps: Annotated[
        float | None,
        Option(
            min=1, max=240, help="Frames a second, for inputs that state none.", show_default="15"
        ),
    ] = None,
    masks: Annotated[
        bool, Option("--masks", help="Also write each lesion's masks and frame as PNG.")
    ] = False,
    coco: Annotated[
        bool, Option("--coco", help="Also write the masks, and lesions.coco.json for all inputs.")
    ] = False,
    model: Annotated[Path | None, Option(help="Another model bundle's folder.")] = None,
    method: Annotated[
        Literal["profile", "skeleton"], Option(help="How diameters are measured.")
    ] = "profile",
    min_ds: Annotated[
        float | None,
        Option(min=0, max=100, help="Leave out milder narrowings, in per cent.", show_default="30"),
    ] = None,
    device: Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where networks run.")] = "auto",
    processes: Annotated[
        int | None, Option(min=1, help="Files at a time.", show_default="one a core")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster of this scheduler.")
    ] = None,
    resume: Annotated[bool, Option(help="Keep results that are up to date.")] = True,
) -> None:
    """Analyse files, and write results for each and one table of all their lesions.

    Folders are searched to any depth, without hidden files, links to folders or earlier results.

    The exit status is 0 if every input was analysed or skipped, 1 if any failed
    or none was found, and 2 if the command could not run or the disk is full.
    """
    corners = None if box is None else _corners(box)
    if min_ds is not None and math.isnan(min_ds):
        raise typer.BadParameter("give a number from 0 to 100", param_hint="--min-ds")
    if fps is not None and math.isnan(fps):
        raise typer.BadParameter("give a number from 1 to 240", param_hint="--fps")
    if scheduler and not find_spec("distributed"):
        raise typer.BadParameter("it needs angionode's `dask` extra", param_hint="--scheduler")

    from dicom_node.batch.command import make_request, run_batch
    from dicom_node.process import Assumed
    from engine.findings.run import PLAUSIBLE_PIXEL_MM, Calibration
    from engine.inference.bundle import BundleError
    from engine.options import EngineOptions

    try:
        # A comma is a decimal point to half of the world, so it never parts two numbers here.
        sides = None if pixel_mm is None else pixel_mm.replace(",", ".").lower().split("x")
        assumed = Assumed(None if sides is None else Calibration.given(sides), fps and 1000 / fps)
    except ValueError as error:
        wanted = "give a size from {} to {} mm, such as 0.2, or a height and a width: 0.2x0.25"
        raise typer.BadParameter(
            wanted.format(*PLAUSIBLE_PIXEL_MM), param_hint="--pixel-mm"
        ) from error
    least = EngineOptions.min_ds_percent if min_ds is None else min_ds
    options = EngineOptions(model and model.absolute(), device, method=method, min_ds_percent=least)
    try:
        request = make_request(options, frame and frame - 1, corners, assumed, masks or coco)
        succeeded = run_batch(
            paths,
            out,
            request,
            processes=processes,
            scheduler=scheduler,
            resume=resume,
            as_runs=as_run,
            coco=coco,
        )
    except (BundleError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from error
    if not succeeded:
        raise typer.Exit(1)


def _corners(box: str) -> tuple[float, float, float, float]:
    try:
        x0, y0, x1, y1 = map(float, box.strip("[]() ").split(","))
    except ValueError:
        raise typer.BadParameter("give four numbers, X0,Y0,X1,Y1", param_hint="--box") from None
    if not (-math.inf < x0 < x1 < math.inf and -math.inf < y0 < y1 < math.inf):
        raise typer.BadParameter("X0 must be below X1, and Y0 below Y1", param_hint="--box")
    return x0, y0, x1, y1
