"""What the panel shows. Users' text goes only into plain text, never into Markdown or a plot."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np
from fiftyone.operators import types

from apps.review import charts
from apps.review.desk import Desk
from apps.review.samples import rows_of
from apps.review.views import OF_ALL, OF_AN_ATTRIBUTE, View
from curate.files import digest
from learn import triage

if TYPE_CHECKING:
    from apps.review.panel import ReviewPanel

COLUMNS = {
    "attribute": "Attribute",
    "rate": "Yes here",
    "labelled_rate": "Yes in labelled set",
    "precision": "Estimated precision",
    "progress": "Judged",
}
_TABLE_LOOK = {"table": {"sx": {"minWidth": 0, "& tbody tr": {"cursor": "pointer"}}}}


def attribute_table(desk: Desk) -> list[dict[str, str]]:
    """Worst first: an attribute without any yes, then by estimated precision."""
    rows = []
    for column, name in enumerate(desk.attributes):
        soft, given = desk.soft(name), desk.checked(name)[1]
        precision = desk.kept(name).precision
        judged = f"{np.count_nonzero(desk.decisions.answers[:, column]):,}"
        progress = judged if desk.decisions.is_on[name] else "off"
        cells = [name, _share(soft > 0.5), _share(given[~np.isnan(given)]), _percent(precision), progress]
        rows.append((precision or 0, dict(zip(COLUMNS, cells, strict=True))))
    return [row for _, row in sorted(rows, key=lambda row: row[0])]


class Page:
    def __init__(self, panel: "ReviewPanel", ctx: Any) -> None:
        self.panel, self.desk, self.place, self.ctx = panel, panel.bench.desk, panel.bench.place, ctx
        self.body = types.Object()

    def elsewhere(self) -> None:
        _text(self.body, "This panel works on the dataset that `facewinnow review` opened.")

    def overview(self) -> None:
        header = self._row()
        _text(header, f"{self.desk.pool_size:,} unlabelled faces", font_size="1.4rem")
        self._views(OF_ALL)
        self._actions(["Reject", "Restore"])
        if self.desk.groups_of(rows_of(self.ctx.selected)):
            self._button(self._row(), "Open their groups", self.panel.on_groups, "contained")
        if not self.desk.attributes:
            _text(self.body, "Soft labels appear here once `label` has run.")
            return
        self._button(header, "Start the queue", self.panel.on_queue, variant=None)
        table = types.TableView(on_click_row=self.panel.on_choose, variant="outlined", componentsProps=_TABLE_LOOK)
        for key, label in COLUMNS.items():
            table.add_column(key, label=label)
        self.body.list("attributes", types.Object(), view=table)
        self.ctx.panel.set_data("attributes", rows := attribute_table(self.desk))
        self.place.listed = [row["attribute"] for row in rows]
        outliers = charts.histogram(self.desk.outliers, "outlier score", 0.5, 0.5)
        self.body.plot("outliers", height="170px", **outliers)

    def attribute(self, name: str) -> None:
        header = self._row()
        self._button(header, "Attributes", self.panel.on_back, icon="arrow_back", variant=None)
        _text(header, name, font_size="1.4rem")
        self._button(header, "Next in the queue", self.panel.on_queue, variant=None)
        self._views(OF_AN_ATTRIBUTE)
        self._actions(["Yes", "No", "Cannot tell", "Reject", "Restore"])
        self._audit(name)
        self._why(name)
        soft, threshold = self.desk.soft(name), self.desk.threshold(name)
        plots = self.body.h_stack("plots", columns=2, componentsProps={"grid": {"sx": {"& > div": {"minWidth": 0}}}})
        plots.plot("histogram", height="170px", **charts.histogram(soft, "confidence", 1 - threshold, threshold))
        plots.plot("reliability", height="170px", **charts.reliability_curve(*self.desk.checked(name)))
        self._threshold(name)
        self._map(name)

    def _map(self, name: str) -> None:
        row = self._row()
        self._button(row, "Hide the embedding" if self.place.shows_map else "Show the embedding", self.panel.on_map)
        if self.place.shows_map:
            _text(row, "Draw round some faces to see them.", color="text.secondary")
            embedding = charts.embedding(self.panel.bench.explanations.map(name), self.desk.soft(name))
            self.body.plot("map", height="190px", on_selected=self.panel.on_lasso, **embedding)

    def _row(self) -> types.Object:
        wrapping = {"grid": {"sx": {"& > div": {"width": "auto"}}}}
        return self.body.grid(_next_key(self.body), gap=1, align_y="center", componentsProps=wrapping)

    def _button(
        self,
        row: types.Object,
        label: str,
        on_click: Callable[[Any], None],
        variant: str | None = "outlined",
        icon: str | None = None,
        **params: object,
    ) -> None:
        params = {"attribute": self.place.attribute or "", "title": label, **params}
        # With a key of its own, a button never turns into another under the pointer.
        row.btn(f"button_{digest(label, params)}", label, icon, variant, on_click=on_click, params=params)

    def _views(self, views: dict[str, View]) -> None:
        row = self._row()
        for title in views:
            self._button(row, title, self.panel.on_view, "contained" if title == self.place.view else "outlined")
        if view := views.get(self.place.view or ""):
            _text(self.body, view.hint, color="text.secondary")

    def _actions(self, titles: list[str]) -> None:
        row = self._row()
        if question := self.place.question:
            _text(row, f"{question.title} for the view's {question.faces:,} faces?")
            self._button(row, "Confirm", self.panel.on_confirm, "contained", title=question.title)
            self._button(row, "Cancel", self.panel.on_cancel)
            return
        _text(row, f"{len(self.ctx.selected):,} selected:" if self.ctx.selected else "Whole view:")
        for title in titles:
            self._button(row, title, self.panel.on_act)
        self._button(row, "Undo", self.panel.on_undo, icon="undo", variant=None)

    def _audit(self, name: str) -> None:
        if not (audit := self.desk.audit(name)):
            return
        row = self._row()
        if audit.waiting:  # Half an audit would mislead, since people mark the wrong faces first.
            _text(row, f"Audit: {audit.waiting} of {audit.drawn} faces are still to be judged.")
            return
        if audit.judged:
            low, high = triage.wilson_interval(audit.right, audit.judged)
            share = audit.right / audit.judged
            _text(row, f"Audited precision: {share:.0%} ({low:.0%} to {high:.0%}, from {audit.judged} faces).")
        self._button(row, "New audit", self.panel.on_new_audit, variant=None)

    def _why(self, name: str) -> None:
        rows = rows_of(self.ctx.selected[-1:])
        if not len(rows) or not (neighbours := self.panel.bench.explanations.neighbours(int(rows[0]), name)):
            return
        _text(self.body, f"Why this label: {self.desk.soft(name)[rows[0]]:.2f}. Its nearest labelled faces:")
        row = self._row()
        for neighbour in neighbours:
            cell = row.v_stack(_next_key(row), gap=0, align_x="center")
            picture, path = types.ImageView(width="84px", height="84px", alt="labelled face"), str(neighbour.crop)
            cell.str(f"image_{neighbour.crop.stem}", default=f"/media?filepath={quote(path)}", view=picture)
            _text(cell, f"{'yes' if neighbour.label else 'no'}, at {neighbour.distance:.3f}")

    def _threshold(self, name: str) -> None:
        row, is_on, kept = self._row(), self.desk.decisions.is_on[name], self.desk.kept(name)
        _text(row, f"Threshold {self.desk.threshold(name):.2f}")
        self._button(row, "Lower", self.panel.on_threshold, step=-0.05)
        self._button(row, "Raise", self.panel.on_threshold, step=0.05)
        self._button(row, "Switch off" if is_on else "Switch on", self.panel.on_switch, on=not is_on)
        effect = (
            f"Keeps {kept.yes:,} yes and {kept.no:,} no of {self.desk.pool_size:,}. "
            f"Estimated precision of the yeses: {_percent(kept.precision)}; of all: {_percent(kept.accuracy)}."
        )
        _text(self.body, effect if is_on else "Off: fine-tuning ignores this attribute's soft labels.")


def _next_key(parent: types.Object) -> str:
    return f"part_{len(parent.properties)}"


def _text(parent: types.Object, text: str, **look: str) -> None:
    parent.view(_next_key(parent), types.TextView(title=text, **{"color": "text.primary", "padding": "0", **look}))


def _share(is_yes: Any) -> str:
    return f"{is_yes.mean():.1%}" if len(is_yes) else "none"


def _percent(share: float | None) -> str:
    return "none" if share is None else f"{share:.0%}"
