"""The winner of a backtest, fitted on all the data."""

from forecasting.evaluation.selection import Selection
from forecasting.evaluation.side_by_side import side_by_side
from forecasting.forecaster.card import Card, without_addresses
from forecasting.forecaster.forecaster import Blend, Forecaster
from forecasting.forecaster.output import Output
from forecasting.forecaster.reference_panel import reference_panel
from forecasting.models.contract import Candidate
from forecasting.models.effects.date_effects import DateEffects
from forecasting.models.member import Member, visible
from forecasting.models.problem.choices import final_problem
from forecasting.panel.panel import Panel
from forecasting.panel.schema import Schema
from forecasting.pipeline import Pipeline
from forecasting.planning.monotone.response_learning import learn_responses
from forecasting.planning.scenarios import labels_seen
from forecasting.versions import code_versions, installed_versions


def fit_winner(
    selection: Selection, panel: Panel, pipeline: Pipeline, schema: Schema | None, device: str
) -> Forecaster:
    """Fit the members that have weight on the whole history of the training sample, each going on from its trial."""
    winner, plan = selection.winner, selection.plan
    responses = learn_responses(panel, panel.length, pipeline.monotone)
    unplanned = responses.separate(panel, panel.length)[0]
    history = unplanned.known_at(panel.length)
    effects = DateEffects.learn(history, plan.problem.targets)
    known = visible(unplanned, panel.length, plan.problem, effects.adjustment(history))
    problem = final_problem(plan.problem, known, pipeline, plan.cutoffs[0])
    starts = selection.members
    upper = winner.nodes.upper if winner.nodes else None
    names = winner.weights | (upper.weights if upper else {})

    def refit(candidate: Candidate) -> Member:
        return Member.fit(candidate, known, problem, device, starts[candidate.name])

    fitted = tuple(side_by_side(refit, [starts[name].candidate for name in names], device))
    members, for_nodes_only = fitted[: len(winner.weights)], fitted[len(winner.weights) :]
    calendar = {"frequency": panel.frequency}
    if schema and schema.calendar:
        calendar["label"] = "end" if schema.calendar.ends else "start"
    card = Card(
        name=winner.recipe.name,
        pipeline=without_addresses(pipeline).model_copy(update=calendar),
        data_schema=schema,
        season=plan.season,
        backtest=selection.scores,
        levels=selection.levels,
        targets=selection.targets,
        incumbents=selection.comparisons,
        totals_coverage=selection.totals_coverage,
        tuned=selection.tuned,
        backtest_mase=tuple(winner.by_step["mase"]),
        versions=code_versions() | installed_versions(name for member in fitted for name in member.packages),
    )
    output = Output.of(pipeline, problem)
    blend = Blend(
        recipe=winner.recipe,
        weights=winner.weights,
        calibration=winner.calibration,
        output=output,
        plain_average=False,
        effects=effects,
        responses=responses,
        labels=labels_seen(history),
        events=panel.event_list,
        upper=upper,
        totals=selection.totals,
    )
    return Forecaster(
        card, blend, members, device, reference_panel(known, fitted, output), for_nodes_only=for_nodes_only
    )
