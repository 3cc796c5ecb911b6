"""What every PostgreSQL has: its types, key words and the shapes of its catalogs."""

from importlib.resources import files


def paragraphs(file: str) -> list[list[str]]:
    """The lines of each paragraph of a data file here, after its opening comment."""
    _, *rest = files(__name__).joinpath(file).read_text().strip().split("\n\n")
    return [paragraph.splitlines() for paragraph in rest]
