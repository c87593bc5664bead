"""The question, and what each answer leaves behind. tests/dags has them in Airflow."""

from markdown_it import MarkdownIt

from forecasting.report.words import number
from forecasting.steps.approval import prepare_question
from forecasting.steps.promote import ApprovalAnswer, promote, roll_back
from forecasting.steps.report import read_report
from tests.relay import webhook
from tests.report.pages import Page
from tests.shop import sales
from tests.steps.test_promote import registered


def shown(question):
    return Page(MarkdownIt("commonmark").enable("table").render(question.body))


def report(shop, version=None):
    return Page(read_report(shop.store, "sales", version).decode()).text


def test_the_question_has_both_errors_and_its_report_and_each_answer_is_added_to_the_history(shop, monkeypatch):
    first = shop.configure(approval=True, models=["seasonal_naive"], notify={"webhook": "HOOK"})
    version_1 = registered(first, 150)
    assert prepare_question(*version_1, "/report") is None
    promote(*version_1)
    waiting = registered(shop.configure(approval=True, notify={"webhook": "HOOK"}), 151)
    question, scores = prepare_question(*waiting, "/report"), waiting[2].leaderboard.scores
    old, new = (number(scores[name]["sql"]) for name in ("seasonal_naive", "theta"))
    assert "Champion: version 1 New: version 2 Model seasonal_naive theta" in shown(question).text
    assert f"Error in this backtest SQL {old} SQL {new}" in shown(question).text
    assert "What else will change: nothing." in shown(question).text
    assert '<a href="/report">' in shown(question).source
    assert old in question.summary and new in question.summary
    assert "awaits approval" in report(shop, 2) and report(shop) == report(shop, 2) != report(shop, 1)

    with webhook() as hook:
        monkeypatch.setenv("HOOK", hook.address)
        assert promote(*waiting, ApprovalAnswer(approves=False)).reason.startswith("Nobody answered in time.")
        rejected = promote(*waiting, ApprovalAnswer(approves=False, by="ada"))
    assert (rejected.outcome, rejected.rejected_by, shop.champion) == ("kept", "ada", 1)
    assert [post["event"] for post in hook.posts] == ["answer", "answer"]
    assert "Rejected by ada." in hook.posts[1]["message"] and "Rejected by ada." in report(shop, 2)

    assert roll_back(waiting[0], 2).reason.startswith("Warning: ada rejected it on")
    description = shop.mlflow.get_model_version("sales", "2").description
    assert description.index("by a rollback") < description.index("Rejected by ada.") < description.index("in time")
    assert "again" not in description and "Warning" not in roll_back(waiting[0], 1).reason


def test_the_question_names_a_pin_and_a_changed_task_and_a_later_pin_overtakes_the_approval(shop):
    run, *_ = version_1 = registered(shop, 150)
    promote(*version_1)
    promote(*registered(shop, 151))
    roll_back(run)
    column = "[a](http://a.test) | <b>"
    shop.deliver(sales().assign(**{column: 1.0})).configure(approval=True, horizon=10, past=[column])
    assert prepare_question(*registered(shop, 152), "/report") is None, "the pin decides"
    waiting = registered(shop, 152, release=True)
    page = shown(prepare_question(*waiting, "/report"))
    for words in ("on version 1 is released", "'horizon' changes from 7 to 10", "no fair comparison", "forecasts fail"):
        assert words in page.text
    assert f"""'past' changes from none to ["{column}"]""" in page.text and page.source.count("<a ") == 1

    roll_back(run, 2)
    overtaken = promote(*waiting, ApprovalAnswer(approves=True, by="ada"))
    assert overtaken.reason.startswith("Approved by ada, but too late. A rollback pinned version 2")
    assert (overtaken.outcome, shop.champion) == ("kept", 2)


def test_a_pin_on_the_same_champion_holds_against_a_release_that_was_asked_for_before_it(shop):
    shop.do("retrain", at=150)
    waiting = registered(shop.configure(approval=True), 151, release=True)
    roll_back(waiting[0], 1)
    assert "the pin overtook it" in promote(*waiting, ApprovalAnswer(approves=True, by="ada")).reason
    approved = promote(*registered(shop, 151, release=True), ApprovalAnswer(approves=True, by="ada"))
    assert approved.made_champion and approved.reason.startswith("Approved by ada.")
