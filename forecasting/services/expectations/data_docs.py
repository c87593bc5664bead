"""Data Docs as one offline page. Great Expectations' own are a folder that loads scripts from CDNs."""

from collections.abc import Sequence

import jinja2
import pandas as pd

from forecasting.records import Record
from forecasting.validation.rule import RuleResult

SHOWN_ROWS = 50


def render_data_docs(name: str, validation: Record, outcomes: Sequence[RuleResult], set_aside: pd.DataFrame) -> bytes:
    """Every rule with its outcome, the repairs, and the first rows set aside."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("forecasting.services.expectations"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    rows = set_aside.head(SHOWN_ROWS).fillna("").to_dict("records")
    page = environment.get_template("data_docs.html")
    return page.render(name=name, validation=validation, outcomes=outcomes, set_aside=rows).encode()
