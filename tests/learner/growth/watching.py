"""Looks in on a tree between its steps."""

from hornbeam.learner.cpu import driver
from hornbeam.learner.growth import steps
from hornbeam.runtime.parallel.team import Team


def watch_steps(monkeypatch, watcher):
    """Call ``watcher(progress)`` whenever the next step has been chosen."""
    run = Team.run

    def run_and_watch(team, work, state, n_items=1):
        run(team, work, state, n_items)
        if work is steps.advance or work is driver.run_time_slice:
            watcher(state if work is steps.advance else state.progress)

    monkeypatch.setattr(driver, "SLICE_NANOSECONDS", 0)
    monkeypatch.setattr(Team, "run", run_and_watch)


def force_units(monkeypatch, form, g=None, h=None):
    """Round every tree's gradients in this form. The units stay, unless they are given."""

    def impose(progress):
        growth = progress.growth
        if progress.step == steps.QUANTISE:
            growth.form, growth.gradient_unit, growth.hessian_unit = (
                form,
                g or growth.gradient_unit,
                h or growth.hessian_unit,
            )
        assert progress.step != steps.QUANTISE or last[0] != steps.QUANTISE, "the rounding was refused"
        last[0] = progress.step

    last = [None]
    watch_steps(monkeypatch, impose)
