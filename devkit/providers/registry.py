"""The providers by name. Each is imported when first used: most commands need none of their libraries."""

import importlib
from typing import cast

from devkit.providers.base import Provider

_MODULES = {"embedded": "embedded.provider"}


def provider(name: str) -> Provider:
    return cast(Provider, importlib.import_module(f"devkit.providers.{_MODULES[name]}"))
