"""The app and live

The app serves the 139 meetings of AMI, once they are analyzed; a time is the median of five
requests. `live` plays a real clip of four people, looped, with other meetings' sound.
"""

import json
import re
import shutil
import subprocess
import time
from statistics import median
from urllib.parse import urljoin
from urllib.request import ProxyHandler, Request, build_opener

import live
import numpy as np
import pandas as pd
import psutil
from commands import DATA, TEAMSIGNALS
from timed.bench import empty_cache
from timed.rows import Row, duration

UPLOAD = 2**30  # bytes
BLOCK = 2**20  # bytes
fetch = build_opener(ProxyHandler({})).open


def seconds(request):
    began = time.perf_counter()
    fetch(request).read()
    return time.perf_counter() - began


def app(bench):
    study = shutil.copytree(DATA / "ami", bench.folder() / "ami", copy_function=shutil.copyfile)
    command, began = [TEAMSIGNALS, "app", study, "--no-browser"], time.perf_counter()
    with empty_cache(), subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            home = fetch(re.search(r"http://\S+", child.stdout.readline())[0]).url
            yield Row("`app`, to its first page", f"{duration(time.perf_counter() - began)} wall")
            headers = {"Origin": home[: home.index("/", 8)], "Content-Type": "application/json"}
            meetings = {"meetings": pd.read_csv(study / "meetings.csv")["meeting"].tolist()}
            fetch(Request(urljoin(home, "analyze"), json.dumps(meetings).encode(), headers))
            yield Row("the list of meetings, while they are analyzed", timed(home))
            progress = urljoin(home, "progress?team=ES2002")
            while "/files/" not in fetch(progress).url:
                assert time.perf_counter() < began + 300, "the app did not analyze the study"
                time.sleep(1)
            yield Row("a team's progress", timed(progress))
            yield Row("who is who", timed(urljoin(home, "people?team=ES2002")))
            headers |= {"Content-Type": "video/mp4", "Content-Length": UPLOAD}
            blocks = (bytes(BLOCK) for _ in range(UPLOAD // BLOCK))
            upload = Request(urljoin(home, "incoming?name=a.mp4"), blocks, headers, method="PUT")
            took, memory = seconds(upload), psutil.Process(child.pid).memory_info().rss / 1e6
            yield Row("adding a file of 1 GB", f"{duration(took)} wall, {memory:.0f} MB")
        finally:
            child.terminate()


def timed(address):
    return f"{duration(median(seconds(address) for _ in range(5)))} wall"


def rows(bench):
    yield from app(bench)
    with empty_cache():
        samples, record = live.watch(live.room(1), bench.folder())
    during = samples[samples.time <= 60]
    yield Row(
        "`live`, 1 min of 1080p30",
        f"{np.ptp(during.cpu) / np.ptp(during.time):.2f} cores, {during.memory.max():.0f} MB in "
        f"all; at most {record['most_behind']} s behind, {record['dropped']} s dropped",
    )
