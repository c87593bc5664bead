import ast
import logging
import re

import pytest

from forecasting.wording import for_this_run, in_form_words, speaking_of_forms
from tests.test_layout import MODULES

COMMAND_LINE_ONLY = (
    "cli/",
    "local/",
    "steps/init.py",
    "ingest/propose/",
    "models/generalist/pretrain.py",
    "wording.py",
)
WITHOUT_A_FORM = (
    "`forecasting status --check`",
    "`forecasting adopt FILE`",
    "`forecasting backtest FILE --rows OUT.parquet`",
)
FLAG_OR_COMMAND = re.compile(r"(?<![\w-])--[a-z]|`forecasting [a-z]|`(retrain|rollback)\b")


def texts(tree):
    """The strings of a module, without its docstrings."""
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and id(node) not in docstrings)
    return [node.value for node in constants if isinstance(node.value, str)]


def test_no_message_that_airflow_may_show_keeps_a_flag_or_a_command_that_has_a_form():
    messages = [
        text
        for path, tree in MODULES.items()
        if not path.startswith(COMMAND_LINE_ONLY)
        for text in texts(tree)
        if FLAG_OR_COMMAND.search(text)
    ]
    assert len(messages) > 20
    shown = (re.sub("|".join(WITHOUT_A_FORM), "", in_form_words(text)) for text in messages)
    assert [text for text in shown if FLAG_OR_COMMAND.search(text)] == []


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Name a version with --to, or retrain.", "Name a version in 'To version', or retrain."),
        (
            "Release it with `retrain --release`.",
            "Release it with a retrain that has 'Release a pinned champion' ticked.",
        ),
        ("Cannot read as-of 'soon'.", "Cannot read 'As of' 'soon'."),
        (
            "Run again with --accept, or tick &#39;accept&#39; in Airflow&#39;s trigger form.",
            "Run again with 'Accept a change in the data' ticked.",
        ),
        ("For example: shop=--accept, kind=a--to, as-of={}.", "For example: shop=--accept, kind=a--to, as-of={}."),
    ],
)
def test_flags_become_fields_and_a_users_text_stays(message, shown):
    assert in_form_words(message) == in_form_words(shown) == shown


def test_logs_and_announcements_are_reworded_only_inside_a_task(caplog):
    log = logging.getLogger("forecasting.steps")
    with speaking_of_forms():
        log.warning("5%% are off. Run %s.", "with --accept")
        assert for_this_run("See `forecasting status`.") == "See the Forecasts page."
    log.warning(for_this_run("Run with --accept."))
    assert caplog.messages == ["5% are off. Run with 'Accept a change in the data' ticked.", "Run with --accept."]
