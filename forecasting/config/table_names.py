"""The tables that can be published beside a forecast."""

from forecasting.errors import UsageError, suggest

SWITCHED_ON_BY = {
    "totals": "`hierarchy` or `totals`",
    "scenarios": "`scenarios`",
    "explanations": "`explain: true`",
}
"""The tables that are made with each forecast, and the keys that ask for them."""
TABLES = (*SWITCHED_ON_BY, "backtest")
"""`backtest` is made by a retrain."""
BACKTEST_SAMPLE = b"sample"
"""The key in the Parquet metadata of `backtest` that says how many series it holds, where those are not all."""


def known_table(name: str) -> str:
    """`name`, if there is such a table."""
    if name not in TABLES:
        raise UsageError(f"There is no table '{name!s:.100}'. {suggest(str(name), TABLES)}")
    return name
