"""Times each of the Forecasts pages in Airflow's API server, on the store that the environment names.

    python benchmarks/pages.py NAME

The pipeline NAME must have published; with earlier forecasts, the series page does all of its work.
"""

import argparse
import html
import re
import statistics
import time

import requests

from forecasting import settings
from forecasting.local.servers import running
from forecasting.services.store import open_store
from forecasting.state.published import require_latest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    latest = require_latest(open_store(), options.name)
    print(f"{latest.rows // latest.horizon:,} series x {latest.horizon} steps in {settings.store_address()}\n")

    with running(settings.pipelines_folder(), components=()) as servers, requests.Session() as session:
        session.trust_env, url = False, servers.airflow.url
        login = session.post(f"{url}/auth/token", json={"username": servers.user, "password": servers.password})
        session.headers["Authorization"] = f"Bearer {login.json()['access_token']}"

        def fetch(path: str, whole: bool) -> tuple[float, str]:
            began = time.perf_counter()
            with session.get(url + path, stream=True) as answer:
                answer.raise_for_status()
                content = answer.content if whole else next(answer.iter_content(1024))
            return time.perf_counter() - began, content.decode(errors="replace")

        def row(title: str, path: str, whole: bool = True) -> str:
            (first, page), *later = (fetch(path, whole) for _ in range(1 + options.repeats))
            print(f"| {title} | {first:.2f} | {statistics.median(seconds for seconds, _ in later):.2f} |")
            return page

        print("| Page | First request, s | Median of the next, s |\n|---|---|---|")
        here = f"/forecasting/pipelines/{options.name}"
        row("All pipelines", "/forecasting/")
        overview = row("One pipeline", here)
        links = re.findall(r'href="([^"]*/series\?[^"]*)"', overview)
        row("Search", f"{here}?q=a+1")
        row("One series", html.unescape(links[len(links) // 2]))
        row("What changed", f"{here}/changes")
        if latest.overrides:
            row("Overrides", f"{here}/overrides")
        if f"{here}/total" in overview:
            nodes = re.findall(r'href="([^"]*/total\?level=[^"#]*)"', row("The total", f"{here}/total"))
            for node in nodes[:1]:
                row("Its largest part", html.unescape(node))
        row("Report", f"{here}/report")
        row("Data Docs", f"{here}/data-docs")
        row("Parquet download, first bytes", f"{here}/forecast.parquet", whole=False)
        row("CSV download, first bytes", f"{here}/forecast.csv", whole=False)


if __name__ == "__main__":
    main()
