"""imagededup with its default settings: imagededup_phash.py FOLDER"""

import sys

from imagededup.methods import PHash

PHash(verbose=False).find_duplicates(image_dir=sys.argv[1])
