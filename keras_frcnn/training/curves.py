"""A picture of a run's history."""

from typing import Any


def draw_curves(history: list[dict[str, Any]]) -> Any:
    """A Matplotlib figure of the losses and the validation scores against minutes."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4), layout="constrained")
    names = {name: None for row in history for name in row}
    panels = {
        "Training losses": [name for name in names if name.endswith("_loss")],
        "Validation": [name for name in names if name.startswith("val_")],
    }
    phase_ends = {row["phase"]: row["seconds"] / 60 for row in history}
    for axes, (title, shown) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for colour, name in enumerate(shown):
            label: str | None = name
            for phase in phase_ends:
                rows = [row for row in history if name in row and row["phase"] == phase]
                if rows:
                    minutes, values = zip(*((row["seconds"] / 60, row[name]) for row in rows), strict=True)
                    axes.plot(minutes, values, ".-", color=f"C{colour}", label=label)
                    label = None
        for end in list(phase_ends.values())[:-1]:
            axes.axvline(end, color="gray", linestyle=":")
        axes.set(title=title, xlabel="minutes", ylim=(0, None))
        axes.grid(alpha=0.3)
        if shown:
            axes.legend()
    return figure
