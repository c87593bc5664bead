"""The routes. All are behind Airflow's login, and none changes anything."""

import asyncio
from collections.abc import AsyncIterator
from datetime import datetime
from functools import cache, lru_cache
from importlib.resources import files
from typing import Annotated
from urllib.parse import quote, urlencode

import jinja2
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, StreamingResponse
from starlette.exceptions import HTTPException

from forecasting import settings
from forecasting.config.groupings import TOTAL
from forecasting.errors import ForecastingError, NotFound, Unavailable
from forecasting.report.charts import bar_axis
from forecasting.report.page import environment
from forecasting.services.store import Store, open_store
from forecasting.state.file_condition import file_in_folder
from forecasting.state.keys import Keys, stamp
from forecasting.state.overview import overview, read_accuracy
from forecasting.state.pipeline_status import PipelineStatus, known_pipelines, read_statuses
from forecasting.state.published import Manifest, read_latest
from forecasting.steps.report import read_report
from forecasting.web import downloads, views
from forecasting.web.access import Reader, ReaderDep, needs_login, require_readable
from forecasting.web.drill_down import Hierarchy
from forecasting.web.override_list import overrides_in_force
from forecasting.web.page_clock import PageClock
from forecasting.web.prometheus import CONTENT_TYPE, metrics_of
from forecasting.wording import in_form_words

PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]
DatasetKey = Annotated[str | None, Query(pattern=r"^[0-9a-f]{16}$")]
"""It becomes part of a key in the store."""

_STORE_TIMEOUT_SECONDS = 10
"""S3 is tried twice, and the page then says that it does not answer before a proxy gives up, often at 30 seconds."""
_PAGES_AT_ONCE = 8
"""The pages share 40 threads with Airflow's UI and its running tasks. A store that hangs must not take them all."""
_TURNS = asyncio.Semaphore(_PAGES_AT_ONCE)
_HEADERS = {
    # Stored pages are served from Airflow's origin too, so no page may run a script.
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; base-uri 'self'; "
    "form-action 'self'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@lru_cache(maxsize=32)
def _templates(clock: PageClock) -> jinja2.Environment:
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(__package__), jinja2.PackageLoader("forecasting.report")])
    templates = environment().overlay(loader=loader)
    templates.filters = templates.filters | {"moment": clock.moment, "stretch": clock.stretch}
    templates.filters["in_form_words"] = in_form_words
    return templates


@cache
def _store() -> Store:
    return open_store(timeout=_STORE_TIMEOUT_SECONDS)


async def _wait_for_turn() -> AsyncIterator[None]:
    async with _TURNS:
        yield


def _page(
    request: Request, template: str, status: int = 200, browser: views.Browser | None = None, **values: object
) -> HTMLResponse:
    """A page of one forecast has its `browser`, which gives the clock and knows what had to be left out."""
    root = request.scope["root_path"]
    page = _templates(browser.clock if browser else PageClock()).get_template(template)
    values |= {"browser": browser, "root": root, "airflow": root.rpartition("/")[0], "mlflow": settings.mlflow_url()}
    return HTMLResponse(
        page.render(values, query=_query, bar_axis=bar_axis, mlflow_link=settings.mlflow_link), status, _HEADERS
    )


def _stored_page(request: Request, name: str, content: bytes) -> HTMLResponse:
    try:
        return _page(request, "stored.html", name=name, page=content.decode())
    except UnicodeDecodeError:
        raise ForecastingError("This page's file in the store is damaged. Restore it from a backup.") from None


def _query(**parameters: object) -> str:
    given = {name: value for name, value in parameters.items() if value is not None}
    return f"?{urlencode(given, doseq=True)}"


def _require_known(name: str) -> None:
    if name not in known_pipelines(_store()):
        raise HTTPException(404, f"There is no pipeline '{name}'.")


def _latest(name: str) -> Manifest:
    if (latest := read_latest(_store(), name)) is None:
        raise HTTPException(404, f"'{name}' has published no forecast yet. Trigger its forecast DAG.")
    return latest


app = FastAPI(
    openapi_url=None, redirect_slashes=False, dependencies=[Depends(Reader), Depends(_wait_for_turn, scope="function")]
)
pipeline = APIRouter(prefix="/pipelines/{name}", dependencies=[Depends(require_readable), Depends(_require_known)])


def _statuses(reader: Reader) -> list[PipelineStatus]:
    files = {name: path for name, path in known_pipelines(_store()).items() if reader.may_read(name)}
    return read_statuses(_store(), files)


@app.get("/")
def list_page(request: Request, reader: ReaderDep) -> Response:
    return _page(request, "pipelines.html", rows=_statuses(reader))


@app.get("/metrics")
def metrics(reader: ReaderDep) -> Response:
    return Response(metrics_of(_statuses(reader)), headers=_HEADERS, media_type=CONTENT_TYPE)


@app.get("/frame.js")
def frame() -> Response:
    return Response((files(__package__) / "frame.js").read_bytes(), headers=_HEADERS, media_type="text/javascript")


@pipeline.get("")
def pipeline_page(
    request: Request, name: str, q: Annotated[str, Query(max_length=500)] = "", status: str = "", page: PageNumber = 1
) -> Response:
    (row,) = read_statuses(_store(), {name: file_in_folder(name)}, whole_history=True)
    if row.overview is None:
        raise ForecastingError(row.health.reason)
    browser, found, levels, problem = None, None, {}, ""
    if latest := row.overview.latest:
        try:
            browser = views.Browser(_store(), latest)
            found = browser.search(q, status, page)
            levels = Hierarchy(browser).sizes() if browser.pipeline.hierarchy else {}
        except Unavailable:
            raise
        except ForecastingError as error:
            problem = str(error)
    search = {"q": q, "chosen_status": status, "found": found, "levels": levels, "problem": problem}
    live = views.live_chart(row.overview.accuracy) if row.overview.accuracy else None
    return _page(request, "pipeline.html", 200, browser, row=row, live=live, **search)


@pipeline.get("/series")
def series_page(
    request: Request,
    name: str,
    ids: Annotated[list[str] | None, Query(alias="id")] = None,
    as_of: datetime | None = None,
) -> Response:
    latest = _latest(name)
    if (series := views.Browser(_store(), latest).series(ids or [])) is None:
        raise HTTPException(404, f"The newest forecast of '{name}' has no series '{' / '.join(ids or [])}'.")
    above = Hierarchy(series.browser).above_series(series.ids) if series.browser.pipeline.hierarchy else []
    shown = {"plans": series.plans(), "comparison": series.comparison(as_of), "above": above}
    return _page(request, "series.html", 200, series.browser, latest=latest, series=series, **shown)


@pipeline.get("/total")
def total_page(
    request: Request,
    name: str,
    level: str = TOTAL,
    ids: Annotated[list[str] | None, Query(alias="id")] = None,
    by: str | None = None,
    page: PageNumber = 1,
) -> Response:
    browser = views.Browser(_store(), _latest(name))
    if not browser.pipeline.hierarchy:
        raise HTTPException(404, f"The newest forecast of '{name}' was made without the key 'hierarchy'.")
    hierarchy = Hierarchy(browser)
    if (node := hierarchy.node(level, ids or [])) is None:
        raise HTTPException(404, f"The newest forecast of '{name}' has no {level} '{' / '.join(ids or [])}'.")
    shown = {"node": node, "breakdown": hierarchy.breakdown(node.members, by, page), "plans": node.plans()}
    return _page(request, "total.html", 200, browser, latest=browser.latest, **shown)


@pipeline.get("/changes")
def changes_page(request: Request, name: str) -> Response:
    browser = views.Browser(_store(), _latest(name))
    return _page(request, "changes.html", 200, browser, latest=browser.latest, by_target=browser.movers())


@pipeline.get("/overrides")
def overrides_page(request: Request, name: str, author: str | None = None, page: PageNumber = 1) -> Response:
    browser, scores = views.Browser(_store(), _latest(name)), None
    if browser.latest.overrides is None:
        raise HTTPException(404, f"The newest forecast of '{name}' was made without the key 'overrides'.")
    with browser.optional("Whose overrides help"):
        scores = accuracy.overrides if (accuracy := read_accuracy(_store(), name)) else None
    shown = {"scores": scores, "author": author, "in_force": overrides_in_force(browser, author, page)}
    return _page(request, "overrides.html", 200, browser, latest=browser.latest, **shown)


@pipeline.get("/report")
def report(request: Request, name: str, version: int | None = None) -> Response:
    return _stored_page(request, name, read_report(_store(), name, version))


@pipeline.get("/data-docs")
def data_docs(request: Request, name: str, dataset: DatasetKey = None) -> Response:
    if dataset is None and (validation := overview(_store(), name).validation):
        dataset = validation.dataset
    if dataset is None:
        raise HTTPException(404, f"'{name}' has no Data Docs: its last data did not get as far as the rules.")
    if not (page := _store().read(Keys(name).dataset(dataset).data_docs)):
        raise HTTPException(404, "These Data Docs are no longer in the store. Old ones are pruned.")
    return _stored_page(request, name, page)


def _attachment(latest: Manifest, suffix: str) -> dict[str, str]:
    return _HEADERS | {"Content-Disposition": f'attachment; filename="{latest.pipeline}-{stamp(latest.as_of)}{suffix}"'}


@pipeline.get("/forecast.parquet")
def parquet(name: str) -> Response:
    latest = _latest(name)
    file, size = downloads.checked_copy(_store(), latest)
    # Parquet is compressed already, and naming an encoding keeps Airflow from doing it again.
    headers = _attachment(latest, ".parquet") | {"Content-Length": str(size), "Content-Encoding": "identity"}
    return StreamingResponse(downloads.as_parquet(file), headers=headers, media_type="application/vnd.apache.parquet")


@pipeline.get("/forecast.csv")
def csv(name: str) -> Response:
    latest = _latest(name)
    file, _ = downloads.checked_copy(_store(), latest)
    return StreamingResponse(downloads.as_csv(file), headers=_attachment(latest, ".csv"), media_type="text/csv")


app.include_router(pipeline)


@app.get("/{path:path}")
def elsewhere() -> Response:
    raise HTTPException(404, "There is no such page.")


@app.exception_handler(HTTPException)
def refusal(request: Request, error: HTTPException) -> Response:
    if needs_login(error):
        return _page(
            request, "login.html", 401, place=f"{quote(request.scope['path'])}?{request.url.query}".rstrip("?")
        )
    return _page(request, "problem.html", error.status_code, code=error.status_code, message=error.detail)


@app.exception_handler(RequestValidationError)
def bad_address(request: Request, error: RequestValidationError) -> Response:
    fault = error.errors()[0]
    return refusal(request, HTTPException(400, f"The address has a bad '{fault['loc'][-1]}'. {fault['msg']}."))


@app.exception_handler(ForecastingError)
def failure(request: Request, error: ForecastingError) -> Response:
    return refusal(request, HTTPException({NotFound: 404, Unavailable: 503}.get(type(error), 500), str(error)))
