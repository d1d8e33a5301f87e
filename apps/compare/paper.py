"""The accuracies in percent that Yavuz and Yanikoglu (2022) report, with AlexNet and 392,000 web faces."""

import csv
from pathlib import Path

from curate.spreadsheet import folded

BUDGETS = (1627, 16_277, 162_770)
TABLE_I = {
    "supervised": (85.90, 88.65, 90.24),
    "deepcluster": (84.12, 87.53, 89.40),
    "simclr": (87.51, 88.75, 89.98),
    "scan": (85.85, 88.35, 89.11),
    "cl-pl": (87.69, 89.43, 90.32),
    "vcl-pl": (88.12, 89.68, 90.47),
}
TABLE_II = {"vcl-pl": 88.12, "3-nn": 88.07, "5-nn": 88.03, "hard": 87.43}


def table_iii() -> dict[str, dict[str, str]]:
    """By the folded name of the attribute, then by method."""
    lines = Path(__file__).with_name("paper_attributes.csv").read_text(encoding="utf-8").splitlines()
    return {folded(row["attribute"]): row for row in csv.DictReader(lines)}
