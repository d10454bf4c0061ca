"""The LambdaMART objectives, which order the rows of each group by their labels."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_non_binary
from hornbeam.learner.objectives import lambdarank
from hornbeam.learner.objectives.base import (
    UNSET_PAIR_COUNT,
    Floats,
    LearningTask,
    LossGradients,
    Objective,
    ObjectiveSettings,
    TrainingLabels,
    weighted_mean,
)
from hornbeam.learner.query_groups import QueryGroups, check_grades, require_groups
from hornbeam.runtime.parallel.interruptible import run_until_interrupted
from hornbeam.runtime.parallel.team import Team

_BIASES = ("ti+", "tj-")  # a model file's names for the bias of each position, on the better row and on the worse
_DEFAULT_TOP = 32
_LEAST_BIAS = 1e-16
_QUICK_PAIRS = 1 << 24  # a round of up to this many takes a fraction of a second, so Ctrl-C can wait for it


class _LambdaGradients(lambdarank.PairGradients):
    """Prepares the arrays that the kernel in ``lambdarank.py`` reads, and estimates position bias."""

    def __init__(self, objective: "PairwiseRanking", margins: Floats, training: TrainingLabels) -> None:
        super().__init__(objective, margins, training.labels, None)
        self._settings = settings = objective.settings
        self._reducer = reducer = objective.reducer
        require_groups(objective.name, training.group_starts, reducer)
        self.groups = groups = QueryGroups(
            training.labels[0], training.weights, training.group_starts, training.group_order
        )
        has_pairs = not np.isin(np.flatnonzero(np.diff(groups.labels)) + 1, groups.sizes.cumsum(), kind="table").all()
        if not reducer.total(int(has_pairs), np.maximum):
            raise ValueError(
                f"{objective.name} needs a group with two different labels, "
                f"but each of the {len(groups.sizes)} groups has one; check qid or group"
            )
        self.metric = objective.metric
        self.n_pairs = objective.n_pairs
        self._first_row = reducer.place(self.n_rows)[0]
        self._largest = int(reducer.total(groups.sizes.max(initial=0), np.maximum))
        self.normalizes = settings.lambdarank_normalization
        self.normalizes_scores = settings.lambdarank_score_normalization
        self.group_weights = (groups.weights / weighted_mean(groups.weights[None], None, reducer)).astype(np.float32)
        gains, discounts, ideals = objective.terms(groups)
        self.gains = gains.astype(np.float32)
        self.discounts = discounts.astype(np.float32)
        self.inverse_ideals = _inverse(ideals)
        self._samples_pairs = objective.samples_pairs
        self._n_threads = 0
        n_partners = objective.n_pairs if objective.samples_pairs else np.minimum(groups.sizes, objective.n_pairs)
        self._is_quick = np.multiply(groups.sizes, n_partners, dtype=np.float64).sum() <= _QUICK_PAIRS
        self.stop = np.zeros(1, np.int64)
        if objective.samples_pairs:
            self.ideal_order = groups.ideal_order
            self.label_counts = groups.label_counts()
        if settings.lambdarank_unbiased:
            n_positions = min(_DEFAULT_TOP if objective.samples_pairs else objective.n_pairs, self._largest)
            self._biases = np.stack([_saved_biases(training, name, n_positions) for name in _BIASES])
            self.position_losses = np.empty((2, self.n_rows), np.float32)

    def compute(self, threads: Team, round_number: int, seed: int) -> None:
        if self._n_threads < threads.size:
            self._n_threads = threads.size
            width = (self._largest // lambdarank.LANES + 2) * lambdarank.LANES
            self.tables = np.zeros((threads.size, lambdarank.N_TERMS, width), np.float32)
            self.gradient_sums, self.hessian_sums, self.lambda_sums = np.empty((3, threads.size, width), np.float32)
            self.ranks = np.empty((threads.size, width), np.int64)
        if self._samples_pairs:
            stream = np.random.PCG64([seed % 2**64, round_number]).advance(self._first_row // 2)
            self.draws = np.asarray(stream.random_raw(self.n_rows // 2 + 1)).view(np.uint32)[self._first_row % 2 :]
        if self._settings.lambdarank_unbiased:
            self.inverse_biases = _inverse(self._biases)
            self.position_losses.fill(0)
        self.groups.rank(self.margins[0], threads)
        if self._is_quick:
            threads.run(lambdarank.differentiate_pairs, self, self.groups.n_batches)
        else:
            run_until_interrupted(threads, lambdarank.differentiate_pairs, self, self.groups.n_batches)

    def learned(self) -> dict[str, Any]:
        """A position's bias is its loss over the first position's (Hu and others, "Unbiased LambdaMART")."""
        if not self._settings.lambdarank_unbiased:
            return {}
        for biases, by_place in zip(self._biases, self.position_losses, strict=True):
            own = np.bincount(self.groups.positions, by_place, len(biases))[: len(biases)]
            losses = self._reducer.total(own.astype(np.float64))
            if losses[0] >= _LEAST_BIAS:
                biases[:] = (losses / losses[0]) ** (1 / (1 + self._settings.lambdarank_bias_norm))
        return dict(zip(_BIASES, self._biases.tolist(), strict=True))


def _inverse(values: Floats) -> NDArray[np.float32]:
    """Reciprocals, and 0 for 0."""
    return np.asarray(1 / np.where(values >= _LEAST_BIAS, values, np.inf), np.float32)


def _saved_biases(training: TrainingLabels, name: str, n_positions: int) -> NDArray[np.float32]:
    biases = np.ones(n_positions, np.float32)
    try:
        saved = np.asarray(training.saved.get(name, ()), np.float32)[:n_positions]
        biases[: len(saved)] = saved
    except (TypeError, ValueError, IndexError):
        raise ValueError(f"the model's position biases, {name}, are not a list of numbers") from None
    return biases


class PairwiseRanking(Objective):
    """Every pair counts the same."""

    name = "rank:pairwise"
    task = LearningTask.RANKING
    metric: ClassVar[int] = lambdarank.PAIRWISE
    gradient_kernel = lambdarank.differentiate_pairs
    row_by_row = False
    learned_keys = _BIASES
    saved_settings: ClassVar = {
        "lambdarank_param": (
            *("lambdarank_bias_norm", "lambdarank_normalization", "lambdarank_pair_method"),
            *("lambdarank_score_normalization", "lambdarank_unbiased", "ndcg_exp_gain"),
        )
    }

    def __init__(self, settings: ObjectiveSettings) -> None:
        super().__init__(settings)
        self.samples_pairs = settings.lambdarank_pair_method == "mean"
        count = settings.lambdarank_num_pair_per_sample
        self.n_pairs = count if count != UNSET_PAIR_COUNT else 1 if self.samples_pairs else _DEFAULT_TOP
        stem = "map" if self.metric == lambdarank.MAP else "ndcg"
        self.default_metric = stem if self.samples_pairs else f"{stem}@{self.n_pairs}"

    @property
    def n_outputs(self) -> int:
        return 1

    def bind(self, margins: Floats, training: TrainingLabels) -> LossGradients:
        return _LambdaGradients(self, margins, training)

    def terms(self, groups: QueryGroups) -> tuple[Floats, Floats, Floats]:
        """The gains by place, any discounts by position, and what divides each group's metric."""
        return groups.labels, np.empty(0), np.ones(len(groups.sizes))

    def file_block(self) -> dict[str, Any]:
        block = super().file_block()
        block["lambdarank_param"]["lambdarank_num_pair_per_sample"] = str(self.settings.lambdarank_num_pair_per_sample)
        return {name: [] for name in _BIASES if self.settings.lambdarank_unbiased} | block

    def check_learnable(self, labels: Floats) -> None:
        self.refuse_one_class(labels)

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        return np.zeros(1)


class NdcgRanking(PairwiseRanking):
    """A pair counts by the change in normalised discounted cumulative gain."""

    name = "rank:ndcg"
    metric = lambdarank.NDCG

    def check_labels(self, labels: Floats) -> None:
        check_grades(self.name, labels, self.settings.ndcg_exp_gain)

    def terms(self, groups: QueryGroups) -> tuple[Floats, Floats, Floats]:
        top_k = UNSET_PAIR_COUNT if self.samples_pairs else self.n_pairs
        return groups.discounted_gains(self.settings.ndcg_exp_gain, top_k)


class MapRanking(PairwiseRanking):
    """A pair counts by the change in average precision."""

    name = "rank:map"
    metric = lambdarank.MAP

    def check_labels(self, labels: Floats) -> None:
        refuse_non_binary(self.name, labels)

    def terms(self, groups: QueryGroups) -> tuple[Floats, Floats, Floats]:
        return groups.labels, np.empty(0), groups.total(groups.labels)
