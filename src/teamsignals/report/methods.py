"""The methods text of `analyze`: what was measured and how, with versions and references.

It names only what the study used, with the values of the study's settings.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from teamsignals.core import synchrony_terms
from teamsignals.core.errors import listing
from teamsignals.core.results import MeetingResult, study_types
from teamsignals.core.settings import Choice, Settings
from teamsignals.core.signal_types import MOTION, PROSODY, TRAJECTORIES, TURNS, SignalTypes
from teamsignals.core.study import Study
from teamsignals.core.text import counted
from teamsignals.core.version import __version__, library_versions
from teamsignals.report.evaluation import speaker_methods
from teamsignals.report.style import duration, percent

# By the citation as a text has it. A text's list of references is of those that it holds.
_REFERENCES = {
    "Aronow et al. 2015": "Aronow, Samii and Assenova (2015). Cluster-robust variance estimation "
    "for dyadic data. Political Analysis 23(4), 564–577.",
    "Bazarevsky et al. 2020": "Bazarevsky et al. (2020). BlazePose: On-device real-time body pose "
    "tracking. arXiv:2006.10204.",
    "Bell and McCaffrey 2002": "Bell and McCaffrey (2002). Bias reduction in standard errors for "
    "linear regression with multi-stage samples. Survey Methodology 28(2), 169–181.",
    "Benjamini and Hochberg 1995": "Benjamini and Hochberg (1995). Controlling the false discovery "
    "rate: A practical and powerful approach to multiple testing. Journal of the Royal Statistical "
    "Society B 57(1), 289–300.",
    "Boker et al. 2002": "Boker, Xu, Rotondo and King (2002). Windowed cross-correlation and peak "
    "picking for the analysis of variability in the association between behavioral time series. "
    "Psychological Methods 7(3), 338–355.",
    "Bredin 2023": "Bredin (2023). pyannote.audio 2.1 speaker diarization pipeline: Principle, "
    "benchmark, and recipe. Interspeech 2023, 1983–1987.",
    "De Jong and Wempe 2009": "De Jong and Wempe (2009). Praat script to detect syllable nuclei "
    "and measure speech rate automatically. Behavior Research Methods 41(2), 385–390.",
    "Geweke 1982": "Geweke (1982). Measurement of linear dependence and feedback between multiple "
    "time series. Journal of the American Statistical Association 77(378), 304–313.",
    "Grinsted et al. 2004": "Grinsted, Moore and Jevrejeva (2004). Application of the cross "
    "wavelet transform and wavelet coherence to geophysical time series. Nonlinear Processes in "
    "Geophysics 11, 561–566.",
    "Hudson et al. 2023": "Hudson, Wiltshire and Atzmueller (2023). multiSyncPy: A Python package "
    "for assessing multivariate coordination dynamics. Behavior Research Methods 55(2), 932–962.",
    "Ireland and Pennebaker 2010": "Ireland and Pennebaker (2010). Language style matching in "
    "writing: Synchrony in essays, correspondence, and poetry. Journal of Personality and Social "
    "Psychology 99(3), 549–571.",
    "Jadoul et al. 2018": "Jadoul, Thompson and de Boer (2018). Introducing Parselmouth: A Python "
    "interface to Praat. Journal of Phonetics 71, 1–15.",
    "Lachaux et al. 1999": "Lachaux, Rodriguez, Martinerie and Varela (1999). Measuring phase "
    "synchrony in brain signals. Human Brain Mapping 8(4), 194–208.",
    "Lehmann-Willenbrock and Hung 2024": "Lehmann-Willenbrock and Hung (2024). A multimodal social "
    "signal processing approach to team interactions. Organizational Research Methods 27(3), "
    "477–515.",
    "Marwan et al. 2007": "Marwan, Romano, Thiel and Kurths (2007). Recurrence plots for the "
    "analysis of complex systems. Physics Reports 438, 237–329.",
    "Meier and Tschacher 2021": "Meier and Tschacher (2021). Beyond dyadic coupling: The method of "
    "multivariate surrogate synchrony (mv-SUSY). Entropy 23, 1385.",
    "Nenkova et al. 2008": "Nenkova, Gravano and Hirschberg (2008). High frequency word "
    "entrainment in spoken dialogue. Proceedings of ACL-08: HLT, Short Papers, 169–172.",
    "Phipson and Smyth 2010": "Phipson and Smyth (2010). Permutation p-values should never be "
    "zero. Statistical Applications in Genetics and Molecular Biology 9(1), 39.",
    "Richardson et al. 2012": "Richardson, Garcia, Frank, Gergor and Marsh (2012). Measuring group "
    "synchrony: A cluster-phase method for analyzing multivariate movement time-series. Frontiers "
    "in Physiology 3, 405.",
    "Tschacher and Meier 2020": "Tschacher and Meier (2020). Physiological synchrony in "
    "psychotherapy sessions. Psychotherapy Research 30(5), 558–573.",
    "Wallot et al. 2016": "Wallot, Roepstorff and Mønster (2016). Multidimensional recurrence "
    "quantification analysis (MdRQA) for the analysis of multidimensional time-series. Frontiers "
    "in Psychology 7, 1835.",
    "Welch 1967": "Welch (1967). The use of fast Fourier transform for the estimation of power "
    "spectra. IEEE Transactions on Audio and Electroacoustics 15, 70–73.",
    "Yuan and Chan 2011": "Yuan and Chan (2011). Biases and standard errors of standardized "
    "regression coefficients. Psychometrika 76(4), 670–690.",
}

_LONG_WINDOWS = "windows of {stretch:g} s and lags to ±{stretch_lag:g} s"
_BAND = "from {low_frequency:g} to {high_frequency:g} Hz"
_EMBEDDING = "a radius of {radius:g} SD"
# Each further measure, to be filled in from the section [synchrony].
_FURTHER: dict[Choice, str] = {
    "windowed_correlation": f"windowed cross-correlation with {_LONG_WINDOWS}, every "
    "{stretch_step:g} s (Boker et al. 2002)",
    "susy": f"SUSY with {_LONG_WINDOWS} (Tschacher and Meier 2020)",
    "phase_locking": f"phase locking {_BAND} (Lachaux et al. 1999)",
    "coherence": f"coherence {_BAND} (Welch 1967)",
    "wavelet_coherence": f"wavelet coherence {_BAND} (Grinsted et al. 2004)",
    "cross_recurrence": f"cross-recurrence with {_EMBEDDING} and an embedding dimension of "
    "{dimensions} (Marwan et al. 2007)",
    "influence": "Granger influence (Geweke 1982)",
    "cluster_phase": f"cluster phase {_BAND} (Richardson et al. 2012)",
    "symbolic_entropy": "symbolic entropy (Hudson et al. 2023)",
    "group_recurrence": f"multidimensional recurrence with {_EMBEDDING} (Wallot et al. 2016)",
    "omega": "omega and the largest eigenvalue, in windows of {stretch:g} s (Meier and Tschacher "
    "2021)",
    "cross_modal": "the correlation of one person’s signal with another’s other signal",
}


def analysis_methods(
    study: Study, results: Sequence[MeetingResult], *, chance: bool, pseudo_teams: bool = False
) -> list[str]:
    """Write the paragraphs of a paper's methods section, with the tests against `chance` or not."""
    settings, types = study.settings, study_types(results)
    paragraphs = [
        _data(study, results),
        _signals(study, results, types),
        _turn_taking(settings) if TURNS.name in types or _has_turns(results) else (),
        _words(chance=chance) if any(result.words for result in results) else (),
        _coordination(results, types, settings),
        _chance(results, settings, pseudo_teams) if chance else (),
        _software(settings),
    ]
    return list(filter(None, map(" ".join, paragraphs)))


def with_references(paragraphs: Sequence[str]) -> list[str]:
    """Append a heading and each reference that the paragraphs cite."""
    text = " ".join(paragraphs)
    cited = [reference for citation, reference in _REFERENCES.items() if citation in text]
    return [*paragraphs, "References", *cited] if cited else list(paragraphs)


def methods_file(paragraphs: Sequence[str]) -> tuple[str, bytes]:
    """Write methods.txt, with its references."""
    return "methods.txt", ("\n\n".join(with_references(paragraphs)) + "\n").encode()


def _has_turns(results: Sequence[MeetingResult]) -> bool:
    return any(len(result.tables.turns) for result in results)


def _data(study: Study, results: Sequence[MeetingResult]) -> Iterator[str]:
    time, teams = study.settings.time, {result.meeting.team for result in results}
    length = duration(median(result.end - result.start for result in results))
    yield (
        f"We analyzed {counted(len(results), 'meeting')} of {counted(len(teams), 'team')} (median "
        f"length {length}) with teamsignals {__version__}."
    )
    if failed := len(study.meetings) - len(results):
        yield f"A further {counted(failed, 'meeting')} could not be analyzed."
    if study.simulated:
        yield "The data were simulated."
    yield (
        f"Measures were computed for each whole meeting and for segments of {time.segment:g} s. "
        "Unobserved time counted as missing, and a figure was withheld if those concerned were "
        f"observed for less than {percent(time.min_coverage)} of the time."
    )


def _signals(study: Study, results: Sequence[MeetingResult], types: SignalTypes) -> Iterator[str]:
    """Say where each signal came from."""
    rows = [row for result in results for row in result.meeting.sources]
    kinds, speech = {row.kind for row in rows}, study.settings.speech
    if "video" in kinds and MOTION.name in types:
        yield (
            "From video, motion energy was the share of a person’s region whose grey level changed "
            "between frames, at 15 Hz. Head and hand movement, posture and nods came from the "
            "skeletons of BlazePose (Bazarevsky et al. 2020)."
        )
    if "pose" in kinds:
        yield "Head and hand movement, posture and nods were derived from the skeletons given."
    if "acceleration" in kinds:
        yield "Worn acceleration was z-scored for each person and axis."
    given = sorted({row.signal for row in rows if row.kind in ("series", "events")} - {""})
    if given:
        yield f"Series or events were imported for {listing(given)}."
    if "turns" in kinds:
        yield "Speaker turns were imported from annotations."
    heard = [r for r in results if len(r.tables.turns) and not r.meeting.of_kind("turns")]
    if heard:
        yield (
            f"In {counted(len(heard), 'meeting')}, speech was detected in the sound: on personal "
            "microphones against the others’ crosstalk, and on shared ones by speaker diarisation "
            "(Bredin 2023)."
        )
        yield from speaker_methods(study)
    if PROSODY.name in types:
        yield (
            f"Intensity, F0 ({speech.pitch_floor:g} to {speech.pitch_ceiling:g} Hz) and 12 MFCCs "
            "were measured with Praat through Parselmouth (Jadoul et al. 2018), and speech rate "
            "from syllable nuclei (De Jong and Wempe 2009)."
        )
    if TRAJECTORIES.name in types:
        yield "Movement shapes were HOG descriptors along dense trajectories."


def _turn_taking(settings: Settings) -> Iterator[str]:
    speech = settings.speech
    yield (
        f"An utterance was a person’s speech with pauses under {speech.min_pause:g} s closed, and "
        f"a turn a run of their utterances that lasted over {speech.short_utterance:g} s and did "
        "not lie inside another’s. Shorter utterances during another’s turn counted as short "
        "responses. Response time was the median floor transfer offset, negative in overlap, and "
        "evenness the entropy of the speaking shares over its maximum."
    )


def _words(*, chance: bool) -> Iterator[str]:
    yield (
        "From transcripts we measured the amount and rate of words, entrainment on each pair’s 25 "
        "most frequent words (Nenkova et al. 2008), the share of an answer’s words that repeated "
        "the turn before, and language style matching (Ireland and Pennebaker 2010). Function "
        "words, questions, assent and first-person pronouns were counted with teamsignals’ own "
        "English lists; in other languages, the most frequent words stood for the function words."
    )
    if chance:
        yield (
            "Where other teams had enough speakers, chance was each pair measure with one of "
            "them, who said about as much, in the place of a partner."
        )


def _paired(results: Sequence[MeetingResult], measure: str) -> bool:
    return any((result.tables.pairs["measure"] == measure).any() for result in results)


def _coordination(
    results: Sequence[MeetingResult], types: SignalTypes, settings: Settings
) -> Iterator[str]:
    time, synchrony, cleaning = settings.time, settings.synchrony, settings.cleaning
    if _paired(results, "lagged_correlation"):
        if cleaning.remove_bursts:
            yield (
                f"Bursts of over {cleaning.burst_sd:g} SD and under {cleaning.burst_seconds:g} s "
                "that everyone showed at once were removed."
            )
        yield (
            "A pair’s synchrony was the largest Pearson correlation over lags within "
            f"±{synchrony.max_lag:g} s, on ranks less a {synchrony.detrend:g} s moving average. "
            f"Correlation, mutual information ({synchrony.bins} bins), mimicry and convergence "
            f"were computed on windows of {time.window:g} s that overlapped by "
            f"{percent(time.overlap)} (Lehmann-Willenbrock and Hung 2024). A team’s values are "
            "statistics over its pairs."
        )
        if any(
            name.split(".")[-2] in synchrony_terms.SLOW_RECURRENCE
            for r in results
            for name in r.features
        ):
            yield (
                "Slowly sampled signals were also described by multidimensional recurrence at a "
                "fixed rate of 10% (Wallot et al. 2016)."
            )
            if time.fit_slow:
                yield "Their windows and lags were lengthened to fit their samples."
        if synchrony.measures:
            further = (_FURTHER[name].format(**dict(synchrony)) for name in synchrony.measures)
            yield f"Further measures were {'; '.join(further)}."
    if sampled := [each.title.lower() for each in types.values() if each.form == "samples"]:
        yield (
            f"Likeness in {listing(sampled)} was the mean log-likelihood of one person’s samples "
            f"under a Gaussian mixture of up to {settings.mixtures.components} components fitted "
            "to the other’s in each segment (Lehmann-Willenbrock and Hung 2024)."
        )


def _chance(
    results: Sequence[MeetingResult], settings: Settings, pseudo_teams: bool
) -> Iterator[str]:
    chance = settings.chance
    if any(result.tables.pairs["p"].notna().any() for result in results):
        how = "shifted circularly in time"
        if chance.null == "shuffle":
            how = f"shuffled in blocks of {chance.block:g} s"
        yield (
            f"Synchrony was tested against {chance.surrogates:,} surrogates (seed {chance.seed}) "
            f"in which each person’s signal was {how}, counting the real data among them (Phipson "
            "and Smyth 2010). The false discovery rate was controlled within each meeting and "
            "table (Benjamini and Hochberg 1995)."
        )
    if pseudo_teams:
        yield (
            f"Each meeting was also compared with up to {chance.pseudo_teams:,} pseudo-teams of "
            "people from different meetings."
        )


def _software(settings: Settings) -> Iterator[str]:
    versions = (f"{name} {version}" for name, version in library_versions().items())
    yield f"The libraries installed were {listing(versions)}."
    unused = {"cohesion", "performance"}
    ours, default = (dict(_flattened(s.model_dump(exclude=unused))) for s in (settings, Settings()))
    changed = [f"{name} = {value}" for name, value in ours.items() if value != default.get(name)]
    yield f"Settings had their default values{', except ' * bool(changed)}{'; '.join(changed)}."


def _flattened(sections: Mapping[str, Mapping[str, object]]) -> Iterator[tuple[str, str]]:
    for section, values in sections.items():
        for name, value in values.items():
            if name == "detector" and value:  # its folder is no one else's business
                value = str(value).replace("\\", "/").rpartition("/")[2]
            yield f"{section}.{name}", json.dumps(value, ensure_ascii=False)
