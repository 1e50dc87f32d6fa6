"""Draws Jitney's speed against the other engines'."""

from pathlib import Path

from matplotlib.figure import Figure

from .engines import ONNXRUNTIME, OPENVINO, TITLES
from .report import Row, Table, progress
from .speed import speedup_column
from .suite import OVERHEAD_CASE

COLOURS = {ONNXRUNTIME: "#2a6fb0", OPENVINO: "#e08a2e"}


def is_drawn(row: Row) -> bool:
    return "failed" not in row and OVERHEAD_CASE not in str(row.get("model")).split()


def draw_speedups(tables: list[Table], caption: str, path: Path) -> None:
    """One panel for each table that has speedups; no file if none has."""
    # Bars that mostly measure Python's bindings would dwarf the rest.
    tables = [Table(table.title, [row for row in table.rows if is_drawn(row)]) for table in tables]
    tables = [table for table in tables if any(table.numbers(speedup_column(peer)) for peer in COLOURS)]
    if not tables:
        return
    heights = [len(table.rows) + 2 for table in tables]
    figure = Figure(figsize=(9, 0.4 * sum(heights) + 1), layout="constrained")
    panels = figure.subplots(len(tables), 1, sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for panel, table in zip(panels, tables, strict=True):
        rows = table.rows
        peers = [peer for peer in COLOURS if table.numbers(speedup_column(peer))]
        thickness = 0.8 / len(peers)
        for order, peer in enumerate(peers):
            places = [index + (order + 0.5) * thickness - 0.4 for index in range(len(rows))]
            speeds = table.numbers(speedup_column(peer))
            bars = panel.barh(places, speeds, thickness, color=COLOURS[peer], label=f"against {TITLES[peer]}")
            panel.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
        panel.set_yticks(range(len(rows)), [str(row["model"]) for row in rows])
        panel.invert_yaxis()
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_title(table.title, loc="left", fontsize=10)
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("Jitney's speed, as a multiple of the other engine's")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(caption, fontsize=9)
    figure.savefig(path, dpi=130)
    progress(f"saved {path}")
