"""The documented proxy in front of the native stack, and a browser that goes through it."""

import os
from contextlib import contextmanager

from tests.report.pages import chromium
from tests.seaweed import free_ports
from tests.stack.native import ROOT, TOOLS

# The certificates come from Caddy's own authority, and nothing outside the test's folder and loopback is touched.
_FOR_TESTS = """admin off
	local_certs
	skip_install_trust
	default_bind 127.0.0.1
	auto_https disable_redirects"""


def domains():
    """The settings for .env."""
    (port,) = free_ports(1)
    return {"AIRFLOW_DOMAIN": f"airflow.example.test:{port}", "MLFLOW_DOMAIN": f"mlflow.example.test:{port}"}


def start_proxy(stack):
    (home := stack.folder / "proxy").mkdir()
    shipped = (ROOT / "infra/Caddyfile").read_text()
    assert "admin off" in shipped
    (home / "Caddyfile").write_text(shipped.replace("admin off", _FOR_TESTS))
    environment = {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}", "HOME": str(home)}
    environment |= {"AIRFLOW_PORT": stack.ports["8080"], "MLFLOW_PORT": stack.ports["5000"]}
    command = ["caddy", "run", "--config", home / "Caddyfile", "--envfile", stack.folder / ".env"]
    stack.processes.start("proxy", command, environment)
    log = stack.processes.logs / "proxy.log"
    stack.processes.wait_for("the certificates", lambda: log.read_text().count("certificate obtained") == 2)


@contextmanager
def browsing(**options):
    """A tab, and the list of its requests that were refused or went astray."""
    with chromium(loopback_names="*.example.test") as browser:
        tab = browser.new_page(ignore_https_errors=True, viewport={"width": 1400, "height": 900}, **options)
        tab.set_default_timeout(90_000)
        faults = []
        tab.on("response", lambda answer: answer.status >= 400 and faults.append(f"{answer.status} {answer.url}"))
        tab.on("request", lambda sent: sent.url.startswith("http:") and faults.append(f"no TLS {sent.url}"))
        yield tab, faults
