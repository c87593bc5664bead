"""A right value for each key of the pipeline file, which the message about a wrong one ends on."""

EXAMPLES = {
    "source": "sales.csv",
    "id": "[store, item]",
    "time": "date",
    "target": "units",
    "horizon": "28",
    "frequency": "D",
    "timezone": "Europe/Paris",
    "static": "[region]",
    "future": "[price, promo]",
    "past": "[visits]",
    "holidays": "[FR, DE]",
    "events": "events.csv",
    "closed": "is_closed",
    "exclude": "[[2020-03-01, 2020-06-30]]",
    "overrides": "overrides.csv",
    "monotone": "{price: down}",
    "scenarios": "{price_cut: {price: {factor: 0.9}, where: {region: north}, steps: [1, 7]}}",
    "explain": "true",
    "layout": "long",
    "join": "[weather.csv, prices.csv]",
    "label": "end",
    "available_at": "loaded_at",
    "missing_values": "[-99, closed]",
    "aggregate": "sum",
    "fill": "zero",
    "bounds": "{min: 0, max: 100}",
    "mask": "{column: cloud, above: 0.3}",
    "outliers": "true",
    "gap": "2",
    "expectations": "[expect_column_values_to_be_between: {column: units, min_value: 0}]",
    "max_delay": "36h",
    "retire_after": "90",
    "preset": "fast",
    "models": "{theta: {}, xgboost: {depth: 6}}",
    "tune": "{trials: 30, seed: 1}",
    "ensemble": "false",
    "metric": "mase",
    "weight": "revenue",
    "compare": "{old: old_system.csv}",
    "quantiles": "[0.05, 0.5, 0.95]",
    "hierarchy": "[[], [region]]",
    "totals": "[7, month]",
    "season": "[7, 365]",
    "context": "365",
    "backtest": "{windows: 4, refit: true, margin: 0.02}",
    "time_limit": "30min",
    "device": "cpu",
    "schedule": '{forecast: "0 5 * * *", retrain: "0 2 * * 0"}',
    "approval": "true",
    "notify": "{webhook: SLACK_WEBHOOK}",
    "csv": "true",
    "publish": '{uri: "${DATABASE_URL}", table: forecasts}',
    "keep": "90d",
}
SOURCE_EXAMPLES = {
    "uri": "sales.csv",
    "query": "select * from sales",
    "window": "7d",
    "connection": "warehouse",
    "headers": '{Authorization: "Bearer ${TOKEN}"}',
    "accumulate": "true",
    "poll": '"*/5 * * * *"',
    "overlap": "replace",
    "lists": "events",
    "format": "csv",
    "records": "data.stations",
    "sheet": "Sales",
    "separator": '";"',
    "encoding": "cp1250",
    "decimal": '","',
    "date_format": '"%d/%m/%Y"',
}
SOURCE_KEYS = ("source", "join", "events", "overrides", "compare")
"""The keys that hold sources."""


def example_of(key: str) -> str | None:
    """A line of YAML for a dotted key. None for a model's parameter, since each family has its own."""
    first, *inner = key.split(".")
    if first in SOURCE_KEYS and (option := next((name for name in inner if name in SOURCE_EXAMPLES), None)):
        return f"{option}: {SOURCE_EXAMPLES[option]}"
    if first not in EXAMPLES or (first == "models" and len(inner) > 1):
        return None
    return f"{first}: {EXAMPLES[first]}"
