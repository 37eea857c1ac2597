"""Optuna proposes candidates. A proposal is a function of the earlier candidates and their scores alone."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import TrialState, create_trial

from raycl.errors import InputError
from raycl.searching.definition import Candidate, Search
from raycl.searching.space import Choice, Point, Range
from raycl.seeding import generator

RANDOM_FIRST = 8  # scores that TPE needs before it is better than chance
GUIDED_DRAWS = 5  # if TPE repeats a candidate this often, random draws take over
# Random draws for each candidate so far. They miss the last point of an evenly drawn space once in e²⁰ times.
RANDOM_DRAWS = 20


def propose(
    search: Search, tried: Sequence[Candidate], scores: Sequence[float], count: int
) -> list[Candidate]:
    """`count` candidates that have not been tried, or fewer if the space has no more.

    `scores` belong to the first of `tried`. The rest are of this batch, and TPE keeps away from them.
    Each draw is seeded by its candidate's number, so a batch proposed in parts is the batch proposed whole.
    """
    distributions = {key: _distribution(dimension) for key, dimension in search.space.items()}
    found = list(tried)
    if not found and (default := search.default()):
        found.append(default)
    with _quiet():
        study = optuna.create_study(direction="maximize")

        def add(candidate: Candidate, score: float | None) -> None:
            state = TrialState.RUNNING if score is None else TrialState.COMPLETE
            trial = create_trial(
                state=state, value=score, params=candidate.point, distributions=distributions
            )
            study.add_trial(trial)

        for candidate, score in itertools.zip_longest(found, scores):
            add(candidate, score)
        while len(found) < len(tried) + count:
            draws = _draws(study, distributions, search.sweep.seeds[0], len(found))
            if not (new := _first_new(search, draws, {candidate.cell.id for candidate in found})):
                break
            add(new, None)
            found.append(new)
    return found[len(tried) :]


def _draws(
    study: optuna.Study, distributions: dict[str, BaseDistribution], seed: int, number: int
) -> Iterator[Point]:
    seed = int(generator(seed, "search", number).integers(2**32))
    guided = TPESampler(seed=seed, n_startup_trials=RANDOM_FIRST, multivariate=True, constant_liar=True)
    for sampler, draws in ((guided, GUIDED_DRAWS), (RandomSampler(seed), RANDOM_DRAWS * (number + 1))):
        study.sampler = sampler
        for _ in range(draws):
            trial = study.ask(distributions)
            study.tell(trial, state=TrialState.FAIL)  # samplers ignore it; what is kept is added, rounded
            yield trial.params


def _first_new(search: Search, draws: Iterator[Point], seen: set[str]) -> Candidate | None:
    for point in draws:
        for key, dimension in search.space.items():
            if isinstance(dimension, Range):
                point[key] = dimension.rounded(point[key])  # type: ignore[arg-type]
        try:
            candidate = search.candidate(point)
        except InputError:  # three values that do not go together, though each pair does
            continue
        if candidate.cell.id not in seen:
            return candidate
    return None


def _distribution(dimension: Range | Choice) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution(dimension.probes)
    if dimension.step:
        return IntDistribution(int(dimension.low), int(dimension.high), dimension.log, dimension.step)
    return FloatDistribution(dimension.low, dimension.high, dimension.log)


@contextmanager
def _quiet() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(level)
