"""Open the source that a policy names."""

import os
from importlib import import_module
from pathlib import Path
from string import Template

from epsiledger.analytics_backends.sources.embedded import EmbeddedSource
from epsiledger.analytics_backends.sources.postgres import PostgresSource
from epsiledger.analytics_backends.sources.source import Source
from epsiledger.errors import SetupError
from epsiledger.policy.datasets import Dataset

# By a URL's scheme. Each is the name of an adapter's module, and of the extra with its driver.
_EXTRAS = {
    "trino": "trino",
    "sc": "spark",
    **dict.fromkeys(("clickhouse", "clickhouses", "chdb"), "clickhouse"),
    **dict.fromkeys(("mysql", "mariadb"), "mysql"),
}


def open_source(
    source: str, schema: str | None = None, dataset: Dataset | None = None, is_reload: bool = False
) -> Source:
    location = Template(source).safe_substitute(os.environ) if "${" in source else source
    if "${" in location:
        raise SetupError(f"The source `{source}` names an environment variable that is not set.")
    scheme, is_url, _ = location.partition("://")
    if not is_url:
        return EmbeddedSource(Path(location), schema, dataset, is_reload)
    if scheme in _EXTRAS:
        return _open_extra(_EXTRAS[scheme], location, schema)
    if scheme not in ("postgresql", "postgres"):
        raise SetupError(
            f"A source cannot be a {scheme}:// URL. Use postgresql://, mysql://, mariadb://, "
            "clickhouse://, trino:// or sc:// (Spark Connect), or the path of a DuckDB, "
            "CSV or Parquet file, or of a folder of CSV and Parquet files."
        )
    return PostgresSource(location, schema)


def _open_extra(extra: str, url: str, schema: str | None) -> Source:
    try:
        adapter = import_module(f"{__package__}.{extra}")
    except ImportError:
        raise SetupError(
            f"This source needs a driver that is not installed. Run: "
            f"pip install 'epsiledger[{extra}]'"
        ) from None
    opened: Source = adapter.Adapter(url, schema)
    return opened
