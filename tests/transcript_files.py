"""Write a table of timed words in the layouts of Whisper and WhisperX."""

import json


def whisper_files(words, *, named, pause=0.5):
    """Make each format's text. A segment is a speaker's words up to a `pause`."""
    before = words.groupby("person")["end"].shift()
    opens = ~((words["start"] - before).round(6) < pause)
    runs = words.groupby([words["person"], opens.groupby(words["person"]).cumsum()], sort=False)
    segments = []
    for (person, _), run in runs:
        speaker = {"speaker": person} if named else {}
        timed = [
            {"word": w.text if named else f" {w.text}", "start": w.start, "end": w.end, **speaker}
            for w in run.itertuples()
        ]
        span = {"start": run["start"].min(), "end": run["end"].max()}
        segments.append({**span, "text": " " + " ".join(run["text"]), "words": timed, **speaker})
    cues, highlighted = [], []
    for segment in segments:
        lead = f"[{segment['speaker']}]: " if named else ""
        cues.append((segment["start"], segment["end"], lead + segment["text"].strip()))
        texts, last = [word["word"].strip() for word in segment["words"]], segment["start"]
        for i, word in enumerate(segment["words"]):
            if last < word["start"]:
                highlighted.append((last, word["start"], cues[-1][2]))
            marked = " ".join([*texts[:i], f"<u>{texts[i]}</u>", *texts[i + 1 :]])
            highlighted.append((word["start"], last := word["end"], lead + marked))
    rows = (
        f"{round(1000 * s['start'])}\t{round(1000 * s['end'])}\t{s['text'].strip()}\n"
        for s in segments
    )
    whole = {} if named else {"text": "".join(segment["text"] for segment in segments)}
    return {
        "call.json": json.dumps({**whole, "segments": segments, "language": "en"}),
        "call.srt": _subrip(cues),
        "highlighted.srt": _subrip(highlighted),
        "call.vtt": "WEBVTT\n\n"
        + "".join(f"{_time(a)[3:]} --> {_time(b)[3:]}\n{text}\n\n" for a, b, text in cues),
        "call.tsv": "start\tend\ttext\n" + "".join(rows),
    }


def _subrip(cues):
    return "".join(
        f"{i}\n{_time(a, ',')} --> {_time(b, ',')}\n{text}\n\n"
        for i, (a, b, text) in enumerate(cues, 1)
    )


def _time(seconds, mark="."):
    ms = round(seconds * 1000)
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{mark}{ms % 1000:03}"
