"""Looks in on a tree between its steps."""

from hornbeam.learner.cpu import driver
from hornbeam.learner.growth import steps
from hornbeam.runtime.parallel.team import Team


def watch_steps(monkeypatch, watcher):
    """Call ``watcher(course)`` whenever the next step has been chosen."""
    run = Team.run

    def run_and_watch(team, work, state, n_items=1):
        run(team, work, state, n_items)
        if work is steps.advance or work is driver.take_turn:
            watcher(state if work is steps.advance else state.course)

    monkeypatch.setattr(driver, "TURN_NANOSECONDS", 0)
    monkeypatch.setattr(Team, "run", run_and_watch)


def force_units(monkeypatch, form, g=None, h=None):
    """Round every tree's gradients in this form. The units stay, unless they are given."""

    def impose(course):
        growth = course.growth
        if course.step == steps.ROUND:
            course.form, growth.unit_g, growth.unit_h = form, g or growth.unit_g, h or growth.unit_h
        assert course.step != steps.ROUND or last[0] != steps.ROUND, "the rounding was refused"
        last[0] = course.step

    last = [None]
    watch_steps(monkeypatch, impose)
