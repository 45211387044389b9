"""The BlazePose and BlazeFace files, taken from the last mediapipe wheel that holds them."""

from functools import partial

from teamsignals.weights.pinned import Pinned
from teamsignals.weights.wheels import unpack

DETECTOR, LANDMARKS = "pose_detection.tflite", "pose_landmark_full.tflite"
FACES, MESH = "face_detection_full_range_sparse.tflite", "face_landmark.tflite"

_HASHES = {
    FACES: "2c3728e6da56f21e21a320433396fb06d40d9088f2247c05e5635a688d45dfe1",
    MESH: "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
    DETECTOR: "9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c",
    LANDMARKS: "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f",
}
# The same file on every machine: it is only unpacked, never installed.
_WHEEL = "mediapipe-0.10.21-cp311-cp311-manylinux_2_28_x86_64.whl"
_WHEEL_HASH = "05dc4a9e593655a79558d05d6227d31018c2537a4bd3362b51e230cf22aecfe3"
WEIGHTS = Pinned("pose models", _HASHES, partial(unpack, _WHEEL, _WHEEL_HASH, _HASHES))
