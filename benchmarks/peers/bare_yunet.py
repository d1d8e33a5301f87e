"""Prints the seconds that OpenCV's YuNet takes on decoded photos, on all cores: bare_yunet.py WEIGHTS FOLDER"""

import os
import sys
import time
from multiprocessing import Pool
from pathlib import Path

import cv2


def detect(part):
    cv2.setNumThreads(1)
    detector, seconds = cv2.FaceDetectorYN.create(sys.argv[1], "", (320, 320), 0.7), 0
    for path in sorted(Path(sys.argv[2]).rglob("*.jpg"))[part :: os.cpu_count()]:
        photo, started = cv2.imread(str(path)), time.perf_counter()
        detector.setInputSize(photo.shape[1::-1])
        detector.detect(photo)
        seconds += time.perf_counter() - started
    return seconds


if __name__ == "__main__":
    with Pool() as pool:
        print(max(pool.map(detect, range(os.cpu_count()))))
