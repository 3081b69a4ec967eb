"""The errors that carakit raises. Each message names the cause and the remedy."""


class CarakitError(Exception):
    """Bad input, or work that could not be done."""


class DataError(CarakitError):
    """Rows, labels or a dataset's files cannot be used."""


class SettingsError(CarakitError):
    """An argument or a key of params.yaml is unknown or out of range."""


class ModelError(CarakitError):
    """A model cannot be loaded or trained."""


class StoreError(CarakitError):
    """A file cannot be written, as on a full or read-only disk."""


class GridError(CarakitError):
    """Some cells of a grid failed. The others are done and stored."""

    def __init__(self, message: str, failures: dict[str, Exception] | None = None) -> None:
        super().__init__(message)
        self.failures = failures or {}
        """By the cells' names."""


class OutOfTime(CarakitError):
    """Work did not end within its time limit."""
