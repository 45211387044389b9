import json

import pytest

from teamsignals import InputError, analyze


def test_a_live_session_from_a_camera_cannot_be_analyzed_again(tmp_path):
    (tmp_path / "recordings.csv").write_text("meeting,kind,path\nm,video,camera")
    (tmp_path / "run.json").write_text(json.dumps({"format": 1, "files": {}, "command": "live"}))
    with pytest.raises(InputError, match="no recording was kept"):
        analyze(tmp_path)
