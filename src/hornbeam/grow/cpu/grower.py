"""The grower for a binned table in memory."""

from typing import Any

from hornbeam.data.binning.binned import Binned
from hornbeam.forest.tree import NODE, Tree
from hornbeam.grow.cpu.abreast import Abreast
from hornbeam.grow.cpu.driver import TURN_NANOSECONDS, Driver, row_nanoseconds, take_turn
from hornbeam.grow.cpu.rows import most_sharers, place_in_memory
from hornbeam.grow.grower import Grower, Lines, differ_only_in_rate, not_finite, sample_keys
from hornbeam.grow.settings import TreeSettings
from hornbeam.grow.state import Growth
from hornbeam.grow.steps import DONE, MAKE_ROOM, advance
from hornbeam.runtime.team import Team

_MEETING_NANOSECONDS = 60_000  # what each thread costs a shared tree, beside a pass over the rows
_ABREAST_BYTES = 64 << 20  # the room for a round's largest possible trees


class CpuGrower(Grower):
    def __init__(self, binned: Binned, team: Team) -> None:
        super().__init__(binned, team, None)
        self._planned: TreeSettings | None = None
        self._abreast: Abreast | None = None
        self._lines: Lines | None = None

    def grow_each(self, settings: TreeSettings, lines: Lines, round_number: int, parallel: int = 0) -> list[Tree]:
        if settings is not self._planned:
            self._plan(settings, lines)
        if self._abreast is None:
            return super().grow_each(settings, lines, round_number, parallel)
        outputs = range(len(lines.margin))
        if settings.subsample < 1 or settings.masks_features:
            self._abreast.keys[:] = [sample_keys(settings, round_number, output, parallel) for output in outputs]
            self._abreast.round_number = round_number
        trees = self._abreast.grow(self._team)
        if len(trees) < len(outputs):
            raise not_finite(lines, round_number)
        return trees

    def _plan(self, settings: TreeSettings, lines: Lines) -> None:
        """The lines are the same arrays in every round."""
        if not differ_only_in_rate(self._planned, settings):
            self._abreast = None
            if self._gains_abreast(settings, len(lines.margin)):
                drivers = [self._lone_driver(settings) for _ in range(self._team.size)]
                self._abreast = Abreast(drivers, lines, self._trees_a_turn(settings))
        for driver in self._abreast.drivers if self._abreast else ():
            driver.course.growth.learning_rate = settings.learning_rate
        self._planned = settings

    def _gains_abreast(self, settings: TreeSettings, n_outputs: int) -> bool:
        """Whether threads would be busier with a tree each than with a share of every tree."""
        binned, n_threads = self._binned, self._team.size
        if n_outputs == 1 or settings.by_gradient or settings.multi_strategy == "multi_output_tree":
            return False
        if n_threads > most_sharers(binned):
            return False
        leaf_bytes, n_leaves = 2 * (NODE.itemsize + 4 * binned.layout.set_words), settings.limits(binned.n_rows)[1]
        work, turns = binned.n_rows * row_nanoseconds(binned), -(-n_outputs // n_threads)
        is_busier = n_outputs / (turns * n_threads) > 0.05 + work / (work + _MEETING_NANOSECONDS * n_threads)
        return is_busier and n_outputs * n_leaves * leaf_bytes <= _ABREAST_BYTES and self._trees_a_turn(settings) > 0

    def _trees_a_turn(self, settings: TreeSettings) -> int:
        """How many a thread may grow before Python must have the chance to see Ctrl-C."""
        binned = self._binned
        work = 3 * binned.n_rows * row_nanoseconds(binned) + settings.limits(binned.n_rows)[1] * len(binned.thresholds)
        return int(2 * TURN_NANOSECONDS / (work + 1))

    def _lone_driver(self, settings: TreeSettings) -> Driver:
        buffers = place_in_memory(self._binned, settings, 1, n_sharers=self._team.size)
        return Driver(self._binned, self._new_course(buffers.growth, settings), buffers, Team(1))

    def _place(self, settings: TreeSettings, gradient: Any) -> Growth:
        if gradient.ndim > 1:
            return super()._place(settings, gradient)
        self._buffers = place_in_memory(self._binned, settings, self._team.size)
        return self._buffers.growth

    def _prepare(self, settings: TreeSettings, gradient: Any) -> None:
        super()._prepare(settings, gradient)
        self._driver = Driver(self._binned, self._course, self._buffers, self._team) if gradient.ndim == 1 else None
        self._lines = None

    def _take_steps(self, lines: Lines) -> None:
        driver, course = self._driver, self._course
        if driver is None:
            super()._take_steps(lines)
            return
        if lines is not self._lines:
            self._lines = lines
            driver.buffers.take(*lines)
        while (step := course.step) < DONE:
            if step == MAKE_ROOM:
                course.growth.make_room()
                self._team.run(advance, course)
            else:
                self._team.lead(take_turn, driver)
