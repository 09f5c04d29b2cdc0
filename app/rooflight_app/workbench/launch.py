"""Serves the workbench from the command's own process, so that no server can outlive the command."""

import socket
import sys
import threading
import time
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.records.diagnostics import name_settings_with
from rooflight_app.workbench import access, controls, jobs, theme

DEFAULT_PORT = 8501
_SETTINGS = {
    "server.headless": True,
    "server.enableCORS": True,
    "server.enableXsrfProtection": True,
    "server.baseUrlPath": "",
    "server.fileWatcherType": "none",
    "server.maxUploadSize": limits.UPLOAD_BYTES >> 20,
    "browser.gatherUsageStats": False,
    "client.toolbarMode": "viewer",
    "client.showErrorLinks": False,
    "client.disableDataExport": True,  # Streamlit's own CSV does not escape spreadsheet formulas.
    "logger.hideWelcomeMessage": True,
    "logger.level": "warning",
    "runner.postScriptGC": False,  # A full collection takes longer than handling the click.
}


def launch(port: int | None, open_browser: bool, host: str = "127.0.0.1") -> None:
    """Serves until Ctrl-C. Without a port, it takes the default one, or any that is free."""
    port = _free_port(host, port)
    shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://{f'[{shown}]' if ':' in shown else shown}:{port}"
    access.listen_on(host)
    name_settings_with(controls.name_control)  # From here on, messages are read on a page.

    import streamlit as st

    from rooflight_app.workbench.app import main

    stop_address_lookups()

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        threading.Thread(target=_announce, args=(url, shown, port, open_browser), daemon=True).start()
        yield
        jobs.stop_all()

    hosts = [] if access.is_shared() else ["localhost", "127.0.0.1", "::1", host]
    address = {"server.address": host, "server.port": port, "server.allowedHosts": hosts}
    with suppress(KeyboardInterrupt):
        st.App(main, lifespan=lifespan).run(config=_SETTINGS | theme.SETTINGS | address)


def stop_address_lookups() -> None:
    """Stops Streamlit from asking a public service for this machine's address when another site connects."""
    from streamlit import net_util

    vars(net_util).update(get_external_ip=lambda: None, get_internal_ip=lambda: None)


def _free_port(host: str, port: int | None) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in [DEFAULT_PORT, 0] if port is None else [port]:
        try:
            with socket.create_server((host, candidate), family=family) as probe:
                return int(probe.getsockname()[1])
        except (OSError, OverflowError) as error:
            cause = error
    raise RooflightError(
        "cannot-listen",
        "Could not listen on {host}, port {port}: {cause}. Choose another --port or --host.",
        host=host,
        port=candidate,
        cause=cause,
    )


def _announce(url: str, host: str, port: int, open_browser: bool) -> None:
    """Waits until the server answers, then prints its address and opens the browser."""
    from rooflight_app.workbench.app import warm_up

    while True:
        with suppress(OSError), socket.create_connection((host, port), timeout=1):
            break
        time.sleep(0.05)
    print(f"Rooflight is at {url}  (Ctrl-C stops it)", flush=True)
    if access.is_shared():
        print(f"Anyone who can reach this port can use it, and see its runs. {access.SHARED_NOTE}", file=sys.stderr)
    if open_browser:
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    warm_up()
