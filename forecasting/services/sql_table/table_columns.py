"""Give an SQL table the columns of a forecast. Columns are added, and never changed or dropped."""

from secrets import token_hex

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn

from forecasting.config.destination import PIPELINE_COLUMN, Destination
from forecasting.errors import UsageError

_KEY = (PIPELINE_COLUMN, "as_of")
"""What names one forecast in the table."""


def _sql_type(kind: pa.DataType) -> sa.types.TypeEngine:
    if pa.types.is_timestamp(kind):
        return sa.DateTime(timezone=kind.tz is not None)
    return sa.Double() if pa.types.is_floating(kind) else sa.BigInteger() if pa.types.is_integer(kind) else sa.Text()


def _holds(found: sa.types.TypeEngine, wanted: sa.types.TypeEngine) -> bool:
    """Whether values keep their meaning. As a number, the id 0150 would become 150, and a mean would be rounded."""
    if isinstance(wanted, sa.DateTime):
        return isinstance(found, sa.DateTime) and found.timezone == wanted.timezone
    if isinstance(wanted, sa.Text):
        return isinstance(found, sa.String)
    if isinstance(wanted, sa.Integer):
        return isinstance(found, sa.Integer | sa.Numeric | sa.Float)
    return isinstance(found, sa.Numeric | sa.Float) and found.scale != 0


def _refuse_long_names(connection: sa.Connection, names: list[str]) -> None:
    """PostgreSQL would cut them short, and the next run would not find them."""
    longest = connection.dialect.max_identifier_length
    for name in (name for name in names if len(name.encode()) > longest):
        raise UsageError(f"The name '{name}' is longer than the {longest} bytes that the database allows. Shorten it.")


def reflect_table(connection: sa.Connection, destination: Destination) -> dict[str, sa.Column] | None:
    """The table's columns by their names in lower case, or None if there is no such table."""
    _refuse_long_names(connection, destination.table.split("."))
    inspector = sa.inspect(connection)
    if destination.schema_name and not inspector.has_schema(destination.schema_name):
        raise UsageError(
            f"The schema '{destination.schema_name}' does not exist. Create it, or correct 'table' under 'publish'."
        )
    if not inspector.has_table(destination.name, destination.schema_name):
        return None
    found = inspector.get_columns(destination.name, destination.schema_name)
    columns = {column["name"].lower(): sa.Column(column["name"], column["type"]) for column in found}
    for name in (name for name in (*_KEY, "revision") if name not in columns):
        raise UsageError(
            f"The table '{destination.table}' has no column '{name}', so it holds something other than forecasts. "
            "Name a new table under 'publish'."
        )
    return columns


def prepare_table(connection: sa.Connection, destination: Destination, schema: pa.Schema) -> sa.Table:
    """Create the table, or add the columns that it lacks. Returns those of `schema`, with its names as their keys."""
    _refuse_long_names(connection, schema.names)
    found = reflect_table(connection, destination)
    table = sa.Table(destination.name, sa.MetaData(), schema=destination.schema_name)
    for field in schema:
        existing = (found or {}).get(field.name.lower())
        name = field.name if existing is None else existing.name
        table.append_column(sa.Column(name, _sql_type(field.type), key=field.name))
    if found is None:
        # A table that was renamed out of the way keeps its index, so the name cannot follow from the table's.
        sa.Index(f"forecasts_{token_hex(6)}", *(table.c[name] for name in _KEY))
        table.create(connection)
        return table
    for column in table.c:
        if (existing := found.get(column.name.lower())) is None:
            quoted = connection.dialect.identifier_preparer.format_table(table)
            connection.exec_driver_sql(f"ALTER TABLE {quoted} ADD {CreateColumn(column).compile(connection)}")
        elif not _holds(existing.type, column.type):
            untyped = isinstance(existing.type, sa.types.NullType)
            has = "untyped" if untyped else existing.type.compile(connection.dialect)
            raise UsageError(
                f"The column '{column.name}' of the table '{destination.table}' is {has}, and the forecast needs "
                f"{column.type.compile(connection.dialect)}. Change the column, or name a new table under 'publish'."
            )
    return table


def refuse_mixed_times(connection: sa.Connection, table: sa.Table, schema: pa.Schema) -> None:
    """Where times are kept as text, no type keeps those in UTC apart from those without a zone. A stored row tells."""
    for field in schema:
        column = table.c[field.name]
        if not (pa.types.is_timestamp(field.type) and isinstance(column.type, sa.Text)):
            continue
        stored = connection.scalar(sa.select(column).where(column.is_not(None)).limit(1))
        if stored is not None and stored.endswith("Z") != bool(field.type.tz):
            has, needs = ("without a zone", "in UTC") if field.type.tz else ("in UTC", "without a zone")
            raise UsageError(
                f"The column '{column.name}' of the table '{table.fullname}' has times {has}, and those of the "
                f"forecast are {needs}. Change the column, or name a new table under 'publish'."
            )
