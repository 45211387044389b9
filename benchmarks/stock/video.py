"""The stock way: OpenCV decoding, frame differencing, and MediaPipe Pose on each seat at 15 fps.

In an environment of its own: video.py VIDEO "x y width height"... It prints its CPU seconds.
"""

import sys
import time

import cv2
import mediapipe

start = time.process_time()
capture = cv2.VideoCapture(sys.argv[1])
boxes = [tuple(map(int, box.split())) for box in sys.argv[2:]]
models = [mediapipe.solutions.pose.Pose(model_complexity=1) for _ in boxes]
every = round(capture.get(cv2.CAP_PROP_FPS) / 15)
results, before, index = [], None, -1
while capture.grab():
    index += 1
    if index % every:
        continue
    picture = capture.retrieve()[1]
    grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    changed = cv2.absdiff(grey, grey if before is None else before) > 10
    for (x, y, width, height), model in zip(boxes, models, strict=True):
        seat = slice(y, y + height), slice(x, x + width)
        pose = model.process(cv2.cvtColor(picture[seat], cv2.COLOR_BGR2RGB))
        results.append((changed[seat].mean(), pose.pose_landmarks is not None))
    before = grey
print(f"stock found a skeleton in {sum(found for _, found in results)} of {len(results)} crops")
print(time.process_time() - start)
