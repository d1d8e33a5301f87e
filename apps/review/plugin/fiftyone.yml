name: "@facewinnow/review"
description: Review soft labels, and give verdicts that fine-tuning uses.
version: 1.0.0
fiftyone:
  version: "*"
panels:
  - facewinnow_review
