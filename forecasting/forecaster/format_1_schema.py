"""The types of the covariates of a model of format 1, which stored no schema."""

from collections.abc import Sequence

from forecasting.models.features.encoding import Encoding
from forecasting.models.member import Member
from forecasting.panel.schema import ColumnType, Schema


def format_1_schema(members: Sequence[Member]) -> Schema:
    """As far as the members' encodings show them: a column that no member reads can do no harm."""
    columns: dict[str, ColumnType] = {}
    for encoding in (Encoding.from_state(member.state) for member in members if "encoding" in member.state):
        # Repeated whole numbers are categories too, but they also have a channel, which comes after.
        columns |= dict.fromkeys(encoding.categories, ColumnType(kind="text"))
        for channel in (*encoding.future, *encoding.past, *encoding.static):
            columns[channel.column] = ColumnType(kind="number" if channel.code is None else "text")
    return Schema(columns=columns)
