"""Tables of measurements, each library compared with a reference library."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean, median

from benchmarks.measure import Measurement

Runs = Mapping[str, Sequence[Measurement]]
"""One case's measurements by library."""


def typical(runs: Sequence[Measurement]) -> Measurement:
    """The median of each figure."""
    columns = zip(*(vars(run).values() for run in runs), strict=True)
    seconds, added, process, loss = ([value for value in column if value is not None] for column in columns)
    return Measurement(
        median(seconds), median(added) if added else None, median(process) if process else None, median(loss)
    )


def fastest_rival(runs: Runs) -> str | None:
    """Whatever its loss. None unless Hornbeam and another library both finished."""
    rivals = [library for library in runs if library != "hornbeam" and "hornbeam" in runs]
    return min(rivals, key=lambda library: typical(runs[library]).seconds, default=None)


def against_fastest(results: Mapping[str, Runs]) -> dict[str, float]:
    """Hornbeam's ratios to the fastest rival of each case."""
    rivals = [(runs, rival) for runs in results.values() if (rival := fastest_rival(runs))]
    return _ratios([(typical(runs["hornbeam"]), typical(runs[rival])) for runs, rival in rivals]) if rivals else {}


def case_table(runs: Runs, reference: str) -> str:
    lines = [f"  {'':20}{'seconds':>9}{'range':>16}{'speed':>8}{'added':>8}{'process':>9}{'loss':>12}{'vs ref.':>9}"]
    base = typical(runs[reference]) if reference in runs else None
    for library, measurements in runs.items():
        result, times = typical(measurements), [run.seconds for run in measurements]
        spread = f"{min(times):.3f}-{max(times):.3f}"
        speed = f"{base.seconds / result.seconds:.2f}x" if base else "-"
        change = f"{result.loss / base.loss - 1:+.2%}" if base and base.loss else "-"
        added, process = ("-" if size is None else f"{size:.0f}" for size in (result.added_mib, result.process_mib))
        lines.append(
            f"  {library:20}{result.seconds:9.3f}{spread:>16}{speed:>8}{added:>8}{process:>9}"
            f"{result.loss:12.6g}{change:>9}"
        )
    return "\n".join(lines)


def summarise(results: Mapping[str, Runs], reference: str) -> dict[str, dict[str, float]]:
    """By library, its ratios to the reference over the cases that both finished: geometric means and the worst."""
    pairs: dict[str, list[tuple[Measurement, Measurement]]] = {}
    for runs in results.values():
        for library in runs if reference in runs else ():
            pairs.setdefault(library, []).append((typical(runs[library]), typical(runs[reference])))
    return {library: _ratios(measured) for library, measured in pairs.items() if library != reference}


def _ratios(pairs: Sequence[tuple[Measurement, Measurement]]) -> dict[str, float]:
    speeds = [base.seconds / own.seconds for own, base in pairs]
    ratios = {"cases": len(pairs), "speed": geometric_mean(speeds), "worst speed": min(speeds)}
    if losses := [own.loss / base.loss for own, base in pairs if own.loss and base.loss]:
        ratios |= {"loss": geometric_mean(losses), "worst loss": max(losses)}
    if sizes := [own.process_mib / base.process_mib for own, base in pairs if own.process_mib and base.process_mib]:
        ratios |= {"process": geometric_mean(sizes), "worst process": max(sizes)}
    return ratios


def summary_table(summary: Mapping[str, Mapping[str, float]]) -> str:
    names = list(dict.fromkeys(name for ratios in summary.values() for name in ratios))
    lines = [f"  {'':20}" + "".join(f"{name:>15}" for name in names)]
    for library, ratios in summary.items():
        lines.append(f"  {library:20}" + "".join(f"{ratios.get(name, float('nan')):15.4g}" for name in names))
    return "\n".join(lines)
