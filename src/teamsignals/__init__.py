"""Measures of nonverbal coordination from recordings of team meetings.

Each command of the program is one function here. docs/reference.md has them all on one page.

Work in a browser
    open_app                 add recordings, name the people and follow each team
    make_shortcut            put a launcher for that on the desktop
Try it
    simulate_study, Design   write a study whose truth is known
    demo                     simulate a study and analyze it
Describe a study
    init, Drafted            draft its tables from a folder of recordings
    check, Checked           list what it holds, and every problem with it
Measure
    analyze                  turn recordings into tables and a report
    live                     measure a meeting as it happens
    open_results, Results    read the tables and signals of a run
    measure                  a package of synchrony measures for your own arrays
Learn
    relate                   find how measures go with an outcome, a rating or a condition
    evaluate_cohesion, train_cohesion, predict_cohesion
    evaluate_performance, train_performance, predict_performance, explain_performance
Maintain
    fetch_weights            download the pretrained models ahead of time
    forget, Forgotten        erase what was derived from a meeting or a person
Errors
    TeamSignalsError, InputError
"""

import lazy_loader

# The names are listed in __init__.pyi. Each is imported on first use, to keep start-up quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
