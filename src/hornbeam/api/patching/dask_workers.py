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


async def dask_setup(client: Client) -> None:
    """Dask calls this as each client starts. The scheduler needs the patch too, since it unpickles the tasks."""
    await client.register_plugin(PatchXGBoost())
    await client.run_on_scheduler(patch_xgboost)


def patch_all_clients() -> None:
    """Patch the workers of the clients that are open, and of all later ones."""
    preloads = dask.config.get("distributed.client.preload")
    preloads = [preloads] if isinstance(preloads, str) else list(preloads)
    arguments = dask.config.get("distributed.client.preload-argv")
    if arguments and not isinstance(arguments[0], str):  # each preload has a list of its own
        arguments = [*arguments, []]
    dask.config.set({"distributed.client.preload": [*preloads, __name__], "distributed.client.preload-argv": arguments})
    for client in list(Client._instances):
        if client.status != "running" or client.loop is None:
            continue
        if client.asynchronous:
            client.loop.add_callback(dask_setup, client)
        else:
            client.sync(dask_setup, client)
