"""What the speech model's windows say of whether utterances are one speaker's.

Evidence is in log odds for one speaker against two.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from teamsignals.core.signal import BoolArray
from teamsignals.extract.voiceprints import Voiceprints
from teamsignals.weights.speech import LOCAL_SPEAKERS

# Evidence from a window that joins or parts two utterances. It joins wrongly far more often.
_SAME, _DIFFERENT = 0.4, -1.1
_TOUCH = 0.005  # s


class Presence(NamedTuple):
    """How much of each row is in each window (`heard`), and under each of its speakers (`who`)."""

    heard: sparse.csr_array
    who: sparse.csr_array

    def links(self) -> sparse.csr_array:
        """The evidence between every two rows from the windows that they share."""
        same, shared = self.who @ self.who.T, self.heard @ self.heard.T
        return sparse.csr_array(_SAME * same + _DIFFERENT * (shared - same))


def presence(prints: Voiceprints, members: sparse.csr_array) -> Presence:
    """For rows that each hold some utterances. A second of speech counts in full."""
    count = len(prints.spans)
    middles, window = np.unique(prints.windows.round(2), return_inverse=True)
    columns = LOCAL_SPEAKERS * window.reshape(count, 2, 1) + np.arange(LOCAL_SPEAKERS)
    local = prints.local**2 / (prints.local**2).sum(axis=2, keepdims=True).clip(1e-6)
    seconds = np.diff(prints.spans)[:, None] * local
    rows = np.arange(count).repeat(2 * LOCAL_SPEAKERS)
    shape = (count, LOCAL_SPEAKERS * len(middles))
    who = members @ sparse.csr_array((seconds.ravel(), (rows, columns.ravel())), shape=shape)
    spread = sparse.kron(sparse.eye_array(len(middles)), np.ones((1, LOCAL_SPEAKERS)), "csr")
    heard = who @ spread.T
    scale = heard.copy()
    scale.data = np.sqrt(heard.data.clip(max=1)) / heard.data
    return Presence(heard * scale, who * (scale @ spread))


def neighbours(prints: Voiceprints) -> tuple[sparse.coo_array, BoolArray, BoolArray]:
    """The links between utterances, and whether each pair runs on unbroken, or is said at once."""
    links = presence(prints, sparse.eye_array(len(prints.spans), format="csr")).links()
    pairs = sparse.triu(links, 1).tocoo()
    start, end = prints.spans.T
    apart = np.maximum(start[pairs.row] - end[pairs.col], start[pairs.col] - end[pairs.row])
    return pairs, (np.abs(apart) < _TOUCH) & (pairs.data > 0), apart <= -_TOUCH
