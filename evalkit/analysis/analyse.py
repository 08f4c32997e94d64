"""Run every analysis that a run's contents allow, and say which ones they did not."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evalkit.analysis.calibration import coverage, temperature
from evalkit.analysis.confusions import confused_groups
from evalkit.analysis.facts import Facts, gather
from evalkit.analysis.figures import figures
from evalkit.analysis.findings import findings
from evalkit.analysis.gallery import gallery, mistakes, worst_first
from evalkit.analysis.leaks import find_leaks
from evalkit.analysis.privacy import published_columns, published_facts
from evalkit.analysis.regression import regression
from evalkit.analysis.results import Balance, Corrections, Results, Skipped
from evalkit.analysis.settings import Settings
from evalkit.analysis.slices import Breakdown, breakdown, find_slices
from evalkit.analysis.suspects import Suspects, find_suspects
from evalkit.analysis.training import training
from evalkit.errors import InputError, listing
from evalkit.reading.corrections import describe_rows, read_corrections, run_digest
from evalkit.runs.images.survey import Survey, costly, survey
from evalkit.runs.run import Reference, Rows, Run

__all__ = ["Settings", "analyse", "examine"]

SUSPECTS_SHOWN = 60
DEFAULTS = Settings()


def analyse(run: Run, settings: Settings = DEFAULTS) -> Results:
    """Everything that evalkit has to say about the run's reported split."""
    return examine(run, settings)[0]


def examine(run: Run, settings: Settings = DEFAULTS) -> tuple[Results, Facts]:
    """The results, with the per-row facts behind them."""
    original = run
    run, corrections = _corrected(run, settings)
    facts = gather(run)
    results = replace(
        figures(run, facts, settings.bins),
        corrections=corrections,
        about=published_facts(run.about, run.card),
        card=run.card,
        training=training(run.history, run.about.get("kept_epoch")),
    )
    if settings.depth != "metrics":
        results = _explained(run, facts, settings, results)
        results = replace(results, findings=findings(results), skipped=tuple(_skipped(run, results)))
    if settings.depth == "gallery":
        results = _illustrated(run, facts, settings, results)
        if run.classes:
            made_for = describe_rows(original)
            results = replace(results, made_for=made_for, run_digest=run_digest(run, facts.predicted))
    return results, facts


def _corrected(run: Run, settings: Settings) -> tuple[Run, Corrections | None]:
    if settings.corrections is None:
        return run, None
    rows, labels = read_corrections(settings.corrections, run)
    target = run.rows.target.copy()
    target[rows] = labels
    before = figures(run, gather(run), settings.bins).metrics
    changed = np.flatnonzero(target != run.rows.target)
    given = tuple(zip(run.rows.names(changed), (run.classes[k] for k in target[changed]), strict=True))
    return replace(run, rows=replace(run.rows, target=target)), Corrections(len(changed), before, given)


def _explained(run: Run, facts: Facts, settings: Settings, results: Results) -> Results:
    rows = run.rows
    surveys = _surveys(run, settings.check_pictures)
    own = surveys.get(rows.split)
    splits: list[Rows | Reference] = [rows, *run.others, *run.references]
    results = replace(
        results,
        input=rows.pictures.describe()
        if rows.pictures is not None
        else "text"
        if rows.text is not None
        else None,
        balance=tuple(_balance(part, len(run.classes)) for part in splits),
        breakdowns=tuple(_breakdown(rows, facts, column) for column in settings.by),
        leaks=find_leaks(run, surveys, settings.images and settings.depth == "gallery") if own else None,
    )
    if rows.metadata or own or rows.embeddings is not None:
        slices = find_slices(
            facts.loss,
            rows.metadata,
            target=facts.target,
            predicted=facts.predicted,
            confidence=facts.confidence,
            traits=own.traits if own else None,
            embeddings=rows.embeddings,
            published=published_columns(run.card, results.breakdowns),
        )
        results = replace(results, slices=slices)
    if results.cells is None:
        return replace(results, regression=regression(facts.predicted, facts.target))
    calibration = results.calibration
    if calibration and run.validation is not None and not rows.is_training:
        calibration = replace(
            calibration, temperature=temperature(run.validation, rows, facts, settings.bins)
        )
    return replace(
        results,
        groups=confused_groups(results.cells),
        calibration=calibration,
        coverage=None if facts.confidence is None else coverage(facts.confidence, ~facts.loss),
        suspects=_suspects(rows, facts),
    )


def _surveys(run: Run, insist: bool) -> dict[str | None, Survey]:
    """Fingerprints and traits of each split's pictures, where they are cheap or asked for."""
    surveys = {}
    for rows in (run.rows, *run.others):
        if rows.pictures is not None and (insist or not costly(rows.pictures)):
            found = survey(rows.pictures)
            if found.readable.any():
                surveys[rows.split] = found
        if not surveys:
            break
    return surveys


def _balance(part: Rows | Reference, k: int) -> Balance:
    counts = tuple(np.bincount(part.target, minlength=k).tolist()) if k else ()
    return Balance(part.split, len(part.target), counts)


def _breakdown(rows: Rows, facts: Facts, column: str) -> Breakdown:
    if column not in rows.metadata:
        known = (
            f"Its metadata columns are {listing(rows.metadata, most=20)}."
            if rows.metadata
            else "It has none."
        )
        raise InputError(f"--by {column}: the run has no such metadata column. {known}")
    return breakdown(facts.loss, column, rows.metadata[column])


def _suspects(rows: Rows, facts: Facts) -> Suspects | None:
    if rows.scores is None or facts.kind not in ("probs", "logits") or rows.is_training:
        return None
    found = find_suspects(facts.target, rows.scores, facts.kind)
    return replace(
        found, ids=tuple(rows.names(found.rows)), examples=tuple(found.rows[:SUSPECTS_SHOWN].tolist())
    )


def _illustrated(run: Run, facts: Facts, settings: Settings, results: Results) -> Results:
    evidence = [
        *(results.suspects.examples if results.suspects else ()),
        *(row for part in (results.slices.found if results.slices else ()) for row in part.examples),
        *(row for table in results.breakdowns for level in table.levels for row in level.examples),
    ]
    columns = list(dict.fromkeys([*(results.slices.shown if results.slices else ()), *settings.by]))
    worst = worst_first(facts)
    return replace(
        results,
        gallery=gallery(
            run.rows, facts, worst, len(run.classes), results.pairs, evidence, columns, settings.images
        ),
        mistakes=mistakes(run.rows, facts, worst),
    )


def _skipped(run: Run, results: Results) -> Iterator[Skipped]:
    if results.task == "classification":
        yield from _skipped_for_scores(run, results)
    if results.slices is None:
        yield Skipped("Weak slices", "Needs metadata columns, pictures or embeddings.")
    if run.rows.pictures is None:
        yield Skipped("Pictures and leaks", "Needs a column of picture paths, or the pictures themselves.")
    elif results.leaks is None and costly(run.rows.pictures):
        yield Skipped("Leaks and picture traits", "Would decode every picture; add --check-pictures.")
    elif results.leaks is None:
        yield Skipped(
            "Pictures and leaks", "No picture could be read; --images names the folder that they are in."
        )
    if results.training is None:
        yield Skipped(
            "Training curves", "Needs history.csv in the run's folder, as RunWriter.log_epoch writes it."
        )


def _skipped_for_scores(run: Run, results: Results) -> Iterator[Skipped]:
    unsummed = "Needs probabilities or logits; these scores only rank the classes."
    if results.ranking is None:
        yield Skipped("ROC, precision-recall and top-k", "Needs a score for each class.")
    if results.calibration is None:
        yield Skipped(
            "Calibration", unsummed if results.score_kind else "Needs a confidence column, or scores."
        )
    elif results.calibration.temperature is None:
        reason = (
            "Needs scores for this split and for a separate validation split with 50 rows and some errors."
        )
        yield Skipped("Temperature scaling", reason)
    if run.rows.is_training:
        yield Skipped("Label suspects", "Scores on training rows are not held out; report on another split.")
    elif results.suspects is None:
        yield Skipped(
            "Label suspects", unsummed if results.score_kind else "Needs a probability for each class."
        )
