"""The FiftyOne panel: what each click does."""

import threading
from typing import Any, ClassVar

import fiftyone.operators as operators
from fiftyone.operators import types

from apps.review.bench import Bench, Place, Question
from apps.review.pages import Page
from apps.review.samples import PANEL, chips, rows_of
from apps.review.views import OF_ALL, OF_AN_ATTRIBUTE, Scope
from curate.errors import UserError
from curate.files import digest
from curate.verdicts.decisions import Rows

_ANSWERS = {"Yes": True, "No": False, "Cannot tell": None}
_NOT_RESTORED = "Only rejected, small, doubtful and duplicate faces can be restored, and no copy of a held-out one."


class ReviewPanel(operators.Panel):  # type: ignore[misc]
    """Each button names its attribute, so a verdict is on the one that its page showed, whatever another tab does."""

    bench: ClassVar[Bench]
    # FiftyOne runs each event in a thread of its own.
    _turn: ClassVar = threading.Lock()

    @property
    def config(self) -> operators.PanelConfig:
        return operators.PanelConfig(name=PANEL, label="Review", icon="fact_check")

    def execute(self, ctx: Any) -> Any:
        # Given a saved view's name, FiftyOne would leave the sidebar's filters out of `ctx.view`.
        ctx.request_params.pop("view_name", None)
        with self._turn:
            # Drawing the panel holds up the grid, and FiftyOne reports a new selection with every new view.
            if ctx.params.get("__method__") == "on_change_selected" and ctx.selected == self.bench.place.selected:
                return None
            self.bench.place.selected = ctx.selected
            if "attribute" in ctx.params:
                self.bench.place.attribute = ctx.params["attribute"] or None
            try:
                return super().execute(ctx)
            except UserError as error:
                ctx.ops.notify(str(error), variant="error")
                return None

    def render(self, ctx: Any) -> types.Property:
        page = Page(self, ctx)
        if not self._is_ours(ctx):
            page.elsewhere()
        elif self.bench.place.attribute:
            page.attribute(self.bench.place.attribute)
        else:
            page.overview()
        return types.Property(page.body, view=types.GridView(gap=1, pad=2, orientation="vertical"))

    def _is_ours(self, ctx: Any) -> bool:
        return bool(ctx.dataset.name == self.bench.chips.dataset.name)

    # Moving about

    def on_load(self, ctx: Any) -> None:
        if not ctx.panel.state.is_loaded:
            ctx.panel.state.is_loaded, self.bench.place = True, Place()

    def on_change_selected(self, ctx: Any) -> None:
        """Having this method makes FiftyOne render the panel anew."""

    def on_choose(self, ctx: Any) -> None:
        self._show(ctx, self.bench.place.listed[ctx.params["row"]], "Queue")

    def on_queue(self, ctx: Any) -> None:
        attribute = self.bench.desk.most_urgent()
        self._show(ctx, attribute, "Queue" if attribute else "All faces")

    def on_back(self, ctx: Any) -> None:
        self._show(ctx, None, "All faces")

    def on_view(self, ctx: Any) -> None:
        self._show(ctx, self.bench.place.attribute, ctx.params["title"])

    def on_new_audit(self, ctx: Any) -> None:
        self.bench.desk.draw_audit(ctx.params["attribute"])
        self._show(ctx, ctx.params["attribute"], "Audit")

    def on_map(self, ctx: Any) -> None:
        self.bench.place.shows_map = not self.bench.place.shows_map

    def on_lasso(self, ctx: Any) -> None:
        if ids := [point["id"] for point in ctx.params.get("data") or []]:
            self._show_unnamed(ctx, ctx.dataset.select(ids))

    def on_groups(self, ctx: Any) -> None:
        members = ctx.dataset.match({"cluster": {"$in": self.bench.desk.groups_of(rows_of(ctx.selected))}})
        self._show_unnamed(ctx, members.sort_by("cluster_rank", create_index=False))

    def _show_unnamed(self, ctx: Any, view: Any) -> None:
        self.bench.place.view = None
        ctx.ops.clear_selected_samples()
        ctx.ops.set_view(view)

    def _show(self, ctx: Any, attribute: str | None, title: str) -> None:
        scope, place = Scope(ctx.dataset, self.bench.desk, attribute or ""), self.bench.place
        place.attribute, place.view, place.question = attribute, title, None
        if ctx.selected:
            ctx.ops.clear_selected_samples()
        if set(wanted := chips(scope.field if attribute else None)) != set(ctx.active_fields):
            ctx.ops.set_active_fields(wanted)
        ctx.ops.set_view((OF_AN_ATTRIBUTE if attribute else OF_ALL)[title].make(scope))

    # Verdicts

    def on_act(self, ctx: Any) -> None:
        if ctx.selected:
            self._act(ctx, rows_of(ctx.selected), overrule=True)
        else:
            self.bench.place.question = Question(ctx.params["title"], len(ctx.view), _name_of_view(ctx))

    def on_confirm(self, ctx: Any) -> None:
        question, self.bench.place.question = self.bench.place.question, None
        if question and question.view == _name_of_view(ctx):
            self._act(ctx, rows_of(ctx.view.values("id")), overrule=False)
        else:
            ctx.ops.notify("The view has changed since you were asked, so nothing was done.", variant="warning")

    def on_cancel(self, ctx: Any) -> None:
        self.bench.place.question = None

    def _act(self, ctx: Any, rows: Rows, overrule: bool) -> None:
        desk, title = self.bench.desk, ctx.params["title"]
        if not self._is_ours(ctx):
            return
        if title in _ANSWERS:
            count = desk.label(rows, ctx.params["attribute"], _ANSWERS[title], overrule)
        else:
            count = desk.reject(rows) if title == "Reject" else desk.restore(rows)
        refused = f" {_NOT_RESTORED}" if title == "Restore" and count < len(rows) else ""
        self._changed(ctx, f"{title}: saved for {count:,} of {len(rows):,}.{refused}")

    def on_undo(self, ctx: Any) -> None:
        if undone := self.bench.desk.undo():
            self._changed(ctx, f"Undone: {undone.kind} {undone.attribute or ''}".strip() + ".")

    def on_threshold(self, ctx: Any) -> None:
        desk, attribute = self.bench.desk, ctx.params["attribute"]
        if 0.5 <= (threshold := round(desk.threshold(attribute) + ctx.params["step"], 4)) < 1:
            desk.set_threshold(attribute, threshold)

    def on_switch(self, ctx: Any) -> None:
        self.bench.desk.switch(ctx.params["attribute"], ctx.params["on"])

    def _changed(self, ctx: Any, message: str) -> None:
        self.bench.chips.update()
        ctx.ops.clear_selected_samples()
        ctx.ops.reload_dataset()
        ctx.ops.notify(message, variant="success")


def _name_of_view(ctx: Any) -> str:
    return digest([ctx.request_params.get(part) for part in ("view", "filters", "extended")])
