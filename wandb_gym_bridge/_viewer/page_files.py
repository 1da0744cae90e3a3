"""The files that make up the page."""

from importlib import metadata
from pathlib import Path

FOLDER = Path(__file__).with_name("page")
INDEX = FOLDER / "index.html"


def assets() -> dict[str, Path]:
    """All that `INDEX` loads, by name. Plotly's package is only found, and never imported."""
    plotly = metadata.distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    paths = [*FOLDER.glob("*.js"), *FOLDER.glob("*.css"), Path(str(plotly))]
    return {path.name: path for path in paths}
