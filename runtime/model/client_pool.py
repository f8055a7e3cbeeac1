"""One open client for each `[model]` table, which the channels that use that table share."""

from collections.abc import Mapping

from runtime.model.contract import Model
from runtime.settings import ModelSettings, Settings


class ModelPool:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._open: list[tuple[ModelSettings, bool, Model]] = []  # The flag says that its price is known.

    def open_all(self, settings: Settings) -> None:
        """Check every table now, so that no request meets a bad setting. Raises `StartupError`."""
        for key, table in settings.model_tables().items():
            self.client(table, key, needs_price=settings.limits.daily_usd is not None)

    def client(self, table: ModelSettings, key: str = "model", *, needs_price: bool = False) -> Model:
        for known, has_price, model in self._open:
            if known == table and (has_price or not needs_price):
                return model
        from runtime.model.client import open_model  # A bot with no model never imports an SDK.

        model = open_model(table, self._environ, key, needs_price=needs_price)
        self._open.append((table, needs_price, model))
        return model

    def swap(self, other: "ModelPool") -> None:
        """Exchange clients with a pool that a reload has opened, which can then close the old ones."""
        self._environ, other._environ = other._environ, self._environ
        self._open, other._open = other._open, self._open

    async def close(self) -> None:
        for *_, model in self._open:
            await model.close()
