"""The templates, with the filters that they share. All text is escaped."""

from functools import cache

import jinja2

from forecasting.models.families import BASELINE
from forecasting.report import words


@cache
def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("forecasting.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    filters = (
        *(words.against, words.ago, words.counted, words.duration, words.figure, words.moment, words.number),
        *(words.error_beside, words.interval_level, words.share_of, words.signed, words.span_title, words.stretch),
    )
    templates.filters |= {function.__name__: function for function in filters}
    templates.globals |= {"baseline": BASELINE, "dash": words.DASH, "metrics": words.METRICS}
    templates.globals["digits_apart"] = words.digits_apart
    return templates


def render(template: str, /, **values: object) -> str:
    return environment().get_template(template).render(values)
