"""raycl data ..."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from raycl.cli.app import Address, Device, app

data = typer.Typer(no_args_is_help=True, help="The data sets on this machine.", rich_markup_mode=None)
app.add_typer(data, name="data")


@data.command("import")
def import_(name: str, path: Path) -> None:
    """Keep the data set at PATH under NAME. An official name takes only the official data."""
    from raycl.data import catalog

    print(f"{name}: {catalog.import_data(name, path).summary}")


@data.command()
def prepare(
    name: Annotated[str, Argument(help="A data set's name or path, or a stream such as cifar10-features.")],
    features: Annotated[bool, Option(help="Extract features too.")] = True,
    backbone: Annotated[
        str | None, Option(metavar="NAME", help="timm/NAME or a plug-in's, in place of resnet50.")
    ] = None,
    plugin: Annotated[Path | None, Option(metavar="FILE", help="A file that adds the backbone.")] = None,
    weights: Annotated[str | None, Option(metavar="FILE", help="In place of the hub's weights.")] = None,
    resize: Annotated[
        int | None, Option(metavar="N", help="The side of the backbone's inputs, in place of its own.")
    ] = None,
    address: Address = None,
    device: Device = "auto",
) -> None:
    """Download a data set and extract its features ahead of a sweep."""
    from raycl import plugins
    from raycl.orchestration import Runner
    from raycl.store import Store
    from raycl.streams import stream
    from raycl.sweep.document import Value
    from raycl.sweep.resolve import Resolver

    if plugin:
        plugins.load(plugin)
    given: dict[str, str | None] = {"method": "finetune"}
    given |= (
        {"stream": name} if name in stream else {"stream": "split", "dataset": name, "features": "resnet50"}
    )
    options = {"features": backbone, "weights": weights, "resize": resize}
    given |= {key: str(value) for key, value in options.items() if value is not None}
    if not features:
        given["features"] = None
    source = (
        Resolver()
        .cell({key: Value(raw, "data prepare") for key, raw in given.items()}, "data prepare")
        .source
    )
    with Runner(Store(), address, device, show_progress=True) as runner:
        runner.prepare(source)
    print(f"{name} is ready" + ", with its features" * bool(source.features))


@data.command("list")
def list_data() -> None:
    """List the data sets and features that are here, and the data sets that download on first use."""
    from raycl.data import catalog, features
    from raycl.data.official import OFFICIAL
    from raycl.files import home
    from raycl.report.formatting import size, table

    rows = []
    for name, info in (OFFICIAL | catalog.imported()).items():
        file = catalog.array_file(info)
        absent = "built in" if name == "digits" else "downloads on first use"
        if info.id not in OFFICIAL:
            absent = "its own files" if info.too_large else "missing"
        rows.append([name, info, size(file.stat().st_size) if file.exists() else absent])
    names = {info.id: name for name, info in catalog.imported().items()}
    for recipe, share, count in features.cached():
        contents = (
            "{network} features of {images:,} images at {resize} pixels, with {weights} weights".format(
                **recipe
            )
        )
        done = f" ({share:.0%} done)" * (share < 1)
        rows.append([names.get(str(recipe["data"]), recipe["data"]), contents, size(count) + done])
    print(table(["name", "contents", "on disk"], rows), f"\nRAYCL_HOME is {home()}", sep="\n")
