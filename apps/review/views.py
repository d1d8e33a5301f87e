"""The sets of faces that the panel can put in the grid."""

from collections.abc import Callable
from typing import NamedTuple

import fiftyone as fo

from apps.review.catalogue import DROPPED, POOL
from apps.review.desk import Desk
from apps.review.samples import field_names, sample_ids
from curate.verdicts.decisions import Rows


class Scope(NamedTuple):
    dataset: fo.Dataset
    desk: Desk
    attribute: str

    @property
    def field(self) -> str:
        return field_names(self.desk.attributes)[self.desk.column(self.attribute)]

    def these(self, rows: Rows) -> fo.DatasetView:
        return self.dataset.select(sample_ids(rows.tolist()), ordered=True)

    def ranked(self, field: str, condition: dict[str, object], reverse: bool = False) -> fo.DatasetView:
        """A plain filter, unlike an expression, lets MongoDB use the field's index."""
        return self.dataset.match({field: condition}).sort_by(field, reverse=reverse, create_index=False)

    def audit(self) -> fo.DatasetView:
        rows = self.desk.decisions.audits.get(self.attribute)
        return self.these(self.desk.draw_audit(self.attribute) if rows is None else rows)


class View(NamedTuple):
    hint: str
    make: Callable[[Scope], fo.DatasetView]


OF_ALL = {
    "All faces": View("Choose an attribute below, or start the queue.", lambda at: at.dataset.match({"set": POOL})),
    "Outliers": View(
        "Least like the labelled faces first. Reject what is no photo of a face.",
        lambda at: at.ranked("outlier", {"$gt": 0}, reverse=True),
    ),
    "Groups": View(
        "One face for each group that `facewinnow cluster` has made. Tick some, and open their groups.",
        lambda at: at.these(at.desk.prototypes()),
    ),
    "Duplicates": View(
        "Each face that was kept, beside its dropped copies.", lambda at: at.ranked("group", {"$gt": ""})
    ),
    "Dropped": View(
        "Each shows why it was dropped. A restored face returns with the next run.",
        lambda at: at.dataset.match({"set": DROPPED}),
    ),
    "Labelled set": View(
        "Those with the most doubtful label first. An attribute's Suspect labels shows which.",
        lambda at: at.these(at.desk.labelled_by_suspicion() if at.desk.attributes else at.desk.labelled),
    ),
}
OF_AN_ATTRIBUTE = {
    "Queue": View(
        "Where verdicts help most. Mark the yeses, mark the rest of the view No, then go on to the next.",
        lambda at: at.these(at.desk.queue(at.attribute)[0]),
    ),
    "Least certain": View("Nearest to 0.5 first.", lambda at: at.these(at.desk.least_certain(at.attribute))),
    "Surest yes": View("All labelled yes, surest first.", lambda at: at.ranked(at.field, {"$gt": 0.5}, reverse=True)),
    "Surest no": View("All labelled no, surest first.", lambda at: at.ranked(at.field, {"$lte": 0.5})),
    "Query disagrees": View(
        "The search query said the opposite of the label.", lambda at: at.these(at.desk.contradicted(at.attribute))
    ),
    "Suspect labels": View(
        "Labelled faces whose given label the model doubts.", lambda at: at.these(at.desk.suspects(at.attribute))
    ),
    "Audit": View("Drawn at random from the yeses. Mark the wrong ones No, then the view Yes.", Scope.audit),
}
