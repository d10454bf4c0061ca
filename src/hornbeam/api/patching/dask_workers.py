"""Carrying the patch to Dask workers that do not inherit it: those that already run, and those on other machines."""

import dask.config
from distributed.client import Client
from distributed.diagnostics.plugin import WorkerPlugin

from hornbeam.api.patching.patch import patch_xgboost


class PatchXGBoost(WorkerPlugin):
    """The scheduler gives this to its present workers, and to any that join later."""

    name = "hornbeam-patch-xgboost"
    idempotent = True

    def setup(self, worker: object) -> None:
        patch_xgboost()


def dask_setup(client: Client) -> object:
    """Dask calls this as each client starts, and awaits the result."""
    return client.register_plugin(PatchXGBoost())


def patch_all_clients() -> None:
    """Patch the workers of the clients that are open, and of all later ones."""
    preloads = dask.config.get("distributed.client.preload")
    preloads = [preloads] if isinstance(preloads, str) else list(preloads)
    arguments = dask.config.get("distributed.client.preload-argv")
    if arguments and not isinstance(arguments[0], str):  # each preload has a list of its own
        arguments = [*arguments, []]
    dask.config.set({"distributed.client.preload": [*preloads, __name__], "distributed.client.preload-argv": arguments})
    for client in list(Client._instances):
        if client.status != "running":
            continue
        if client.asynchronous:
            client.loop.add_callback(dask_setup, client)
        else:
            dask_setup(client)
