"""Open the source that a policy names."""

import os
from pathlib import Path
from string import Template

from epsiledger.analytics_backends.sources.embedded import EmbeddedSource
from epsiledger.analytics_backends.sources.postgres import PostgresSource
from epsiledger.analytics_backends.sources.source import Source
from epsiledger.errors import SetupError
from epsiledger.policy.datasets import Dataset


def is_path(source: str) -> bool:
    return "://" not in source and not source.startswith("${")


def open_source(source: str, schema: str | None = None, dataset: Dataset | None = None) -> Source:
    location = Template(source).safe_substitute(os.environ) if "${" in source else source
    if "${" in location:
        raise SetupError(f"The source `{source}` names an environment variable that is not set.")
    scheme, is_url, _ = location.partition("://")
    if not is_url:
        return EmbeddedSource(Path(location), schema, dataset)
    if scheme not in ("postgresql", "postgres"):
        raise SetupError(
            f"A source cannot be a {scheme}:// URL. Use postgresql://, or the path of a DuckDB, "
            "CSV or Parquet file, or of a folder of CSV and Parquet files."
        )
    return PostgresSource(location, schema)
