"""Measures of coordination, on any signal or array and with no study around it.

Values have a row for each instant and a column for each person, with NaN where unknown. Start with
`coordination`; docs/synchrony.md says which measure answers which question.

Tables beside chance
    coordination, cross_modal, pseudo_teams, chance_level, false_discovery_rates
Turn-taking, from a table of person, start and end
    turn_measures
Cleaning, which the single measures below leave to the caller
    clean
Single measures of each pair
    windowed_correlation, susy, phase_locking, coherence, wavelet_coherence, cross_recurrence,
    granger_influence
Single measures of the whole group
    cluster_phase, symbolic_entropy, group_recurrence, team_coherence, summed_csd, lambda_max,
    omega, driver_scores
"""

import lazy_loader

# __init__.pyi lists the names. They load on first use, because Numba is slow to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
