import numpy as np
from sound_files import whole_sound

from teamsignals.formats.media.sound import RATE
from teamsignals.sensing.recognition import Clip, Sighting, Voice, same_people

ANN, BO, CY = (Voice(vector, 60.0) for vector in np.eye(3))
RED, BLUE = np.eye(2)


def groups(*sightings):
    numbers = same_people([Sighting(*each) for each in sightings])
    return [numbers.index(number) for number in numbers]


def test_a_voice_outweighs_a_look_and_a_newcomer_is_nobody_known():
    first = [("a", "Ann", ANN, RED), ("a", "Bo", BO, BLUE)]
    assert groups(*first, ("b", "", BO, RED), ("b", "", CY, BLUE)) == [0, 1, 1, 3]


def test_a_silent_seat_and_a_seatless_voice_can_be_one_person_but_two_seats_cannot():
    later = [("b", "", None, RED), ("b", "", ANN, None), ("b", "", None, RED)]
    assert groups(("a", "Ann", ANN, RED), *later) == [0, 0, 0, 3]


def test_the_users_names_decide():
    assert groups(("a", "Ann", ANN, RED), ("b", "Bo", ANN, RED), ("c", "ann", BO, None)) == [
        0,
        1,
        0,
    ]


def test_a_clip_is_that_stretch_of_the_whole_sound(data):
    path = data / "conversations" / "table-pair.mp4"
    whole = whole_sound(path)[0][12 * RATE : 14 * RATE]
    assert np.corrcoef(Clip(path, [0], 12.0, 14.0).read(), whole)[0, 1] > 0.9
