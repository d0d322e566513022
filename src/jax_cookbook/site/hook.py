"""Runs the gate as a MkDocs hook, so that calling mkdocs directly cannot skip it."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError

from jax_cookbook.errors import UsageError
from jax_cookbook.site.book import Book
from jax_cookbook.site.gate import check_generated


def on_pre_build(config: MkDocsConfig) -> None:
    try:
        check_generated(Book(Path(config.config_file_path).parent))
    except UsageError as error:
        raise PluginError(str(error)) from None
