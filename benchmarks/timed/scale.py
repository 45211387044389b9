"""Time and memory at ten times the usual length, meetings or rows, on simulated tables."""

SIGNALS = ("motion", "acceleration", "turns", "nods", "codes")

# What is simulated at the usual size, and which of its numbers is then ten times as large.
CASES = {
    "8 people's motion, badges, turns and nods, 1 → 10 h": ({"kinds": SIGNALS}, "minutes"),
    "meetings of 3–4 people and 10 min, 12 → 120 of them": (
        {"kinds": SIGNALS, "people": (3, 4), "minutes": 10, "teams": 6, "meetings": 2},
        "teams",
    ),
    "rows of turns and codes, 1 → 10 h": ({"kinds": ("turns", "codes")}, "minutes"),
    "rows of two badges, 1 → 10 h": ({"kinds": ("acceleration",), "people": 2}, "minutes"),
    "8 people's skeletons, 6 → 60 min": ({"kinds": ("pose",), "minutes": 6}, "minutes"),
}


def rows(bench):
    for case, (given, grown) in CASES.items():
        usual = {"people": 8, "minutes": 60} | given
        warm_up = usual | {"people": 2, "minutes": 5, "teams": 1, "meetings": 1}
        designs = warm_up, usual, usual | {grown: 10 * usual[grown]}
        yield from bench.tenfold(case, *(bench.simulated(**design) for design in designs))
