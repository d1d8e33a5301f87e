import re

import pytest

from apps.compare import paper
from apps.compare.run import compare
from curate.stage import Result
from tests.making import read_csv, write_lines


def finished(root):
    return {result.folder: result.finished for stage in root.glob("stages/*") for result in Result.every(stage)}


def test_every_method_and_variant_shares_its_stages_and_resumes(small_copy):
    folder = compare(small_copy, ["compare.seeds=[0]"])
    results = read_csv(folder / "results.csv")
    assert len(results) == 14 and len(read_csv(folder / "attributes.csv")) == 14 * 5
    counts = [len(list(small_copy.glob(f"stages/compare-{stage}/*"))) for stage in ("teacher", "label", "tune")]
    assert counts[:2] == [2, 7] and counts[2] >= 13
    assert len({row["average_precision"] for row in results}) > 5 and (folder / "accuracy.png").exists()
    before = finished(small_copy)
    assert read_csv(compare(small_copy, ["compare.seeds=[0]"]) / "results.csv") == results
    assert finished(small_copy) == before


def test_budgets_seeds_a_tuned_backbone_and_names_as_text(small_copy):
    table = small_copy / "synthetic/labelled/labels.csv"
    write_lines(table, table.read_text().replace("Mustache", "=a|<b>").splitlines())
    chosen = [
        'compare.methods=["simclr", "vcl-pl"]',
        "compare.variants=[]",
        "compare.seeds=[0, 1]",
        "compare.labels=[30, 26]",
    ]
    folder = compare(small_copy, [*chosen, "compare.pretraining.backbone_rate=1e-3", "split.validation=0.3"])
    text = (folder / "tables.md").read_text()
    assert re.search(r"\| VCL-PL( \| [\d.]+ ± [\d.]+){2} \| 88.12 / 89.68 / 90.47 \|", text)
    assert "| 26 labels | 30 labels |" in text and r"| =a\|\<b\> |" in text and "87.46" in text
    assert "'=a|<b>" in {row["attribute"] for row in read_csv(folder / "attributes.csv")}


@pytest.mark.parametrize("method", ["supervised", "cl-pl", "vcl-pl"])
def test_the_papers_attributes_average_to_its_first_table(method):
    values = [float(row[method]) for row in paper.table_iii().values()]
    assert len(values) == 40 and sum(values) / 40 == pytest.approx(paper.TABLE_I[method][0], abs=0.02)
