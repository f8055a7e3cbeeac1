"""The routes of the console's pages. Each module here lists its own in `ROUTES`."""

from importlib import import_module
from pkgutil import iter_modules

from bot.api.routing import Route


def routes() -> list[Route]:
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    return [route for module in modules for route in module.ROUTES]
