// Plays a meeting's recordings on the meeting's clock, and ties the page's timelines to it.

// One file, with times on the meeting's clock.
class Recording {
  constructor(file, changed) {
    Object.assign(this, file, { scale: 1 + file.drift * 1e-6, changed });
    const media = (this.media = make(file.video ? "video" : "audio", { preload: "metadata", playsInline: true, hidden: true }));
    media.onerror = () => this.become("failed");
    media.onloadedmetadata = () => {
      this.pictured = media.videoWidth > 0; // Firefox later says 0 of a video that is out of sight
      media.currentTime = 0; // It lands on the file's first timestamp, which is our zero.
    };
    media.onseeked = () => {
      if (this.state !== "loading") return;
      this.zero = media.currentTime;
      this.become("ready");
    };
    this.state = recordings ? "loading" : "failed";
    if (recordings) media.src = fileAddress(file.row);
  }
  become(state) {
    this.state = state;
    this.changed();
  }
  pick(file) {
    Object.assign(this, { state: "loading", picked: file.name });
    this.media.src = URL.createObjectURL(file);
  }
  toMeeting(time) { return this.offset + (time - this.zero) * this.scale; }
  toFile(time) { return this.zero + (time - this.offset) / this.scale; }
  get end() { return this.toMeeting(this.media.duration); }
  get shows() { return this.state === "ready" && this.pictured; }
  holds(time) { return this.state === "ready" && this.offset <= time && time < this.end; }
}

class Player {
  static TICK = 40; // ms
  static IN_STEP = 0.03; // s; two microphones further apart than this sound like an echo
  static ADRIFT = 0.5; // s; beyond this a file jumps, and within it changes speed to catch up

  constructor(element) {
    Object.assign(this, { element, files: [], active: [], loading: [], spans: [], onTime: () => {} });
    part(element, "play").onclick = () => (this.timer ? this.pause() : this.play());
    part(element, "slider").oninput = (event) => this.seek(event.target.valueAsNumber);
    part(element, "pick").onchange = (event) => this.pick(event.target);
    part(element, "camera").onchange = (event) => {
      this.wanted = this.files[event.target.value];
      this.seek(this.wanted.holds(this.time) ? this.time : this.wanted.offset);
    };
    part(element, "close").onclick = () => {
      element.classList.remove("used");
      this.pause();
    };
    // Once used, it floats at the foot of the window while its place is out of sight.
    new IntersectionObserver((seen) => {
      const away = !seen.at(-1).isIntersecting;
      element.style.minHeight = away ? `${element.offsetHeight}px` : "";
      element.classList.toggle("away", away);
    }).observe(element);
  }

  load({ start, end, files }) {
    this.pause();
    const changed = () => this.refresh();
    Object.assign(this, { start, end, time: start, active: [], wanted: null, asked: null });
    this.files = files.map((file) => new Recording(file, changed));
    part(this.element, "screen").replaceChildren(...this.files.map((file) => file.media));
    Object.assign(part(this.element, "slider"), { min: Math.floor(start), max: Math.ceil(end) });
    this.refresh();
  }

  // Says which files cannot be played, and offers those that can.
  refresh() {
    const names = (files, key = "name") => new Intl.ListFormat("en").format(files.map((file) => file[key]));
    const failed = this.files.filter((file) => file.state === "failed");
    const absent = failed.filter((file) => !file.picked);
    const refused = failed.filter((file) => file.picked);
    const blind = this.files.filter((file) => file.video && file.state === "ready" && !file.shows);
    this.lacking = [...failed, ...blind];
    part(this.element, "problem").textContent = [
      absent.length && `${names(absent)} cannot be found from this page, or this browser cannot play ${absent.length > 1 ? "them" : "it"}.`,
      refused.length && `This browser cannot play ${names(refused, "picked")}.`,
      blind.length && `This browser can play only the sound of ${names(blind)}.`,
    ].filter(Boolean).join(" ");
    part(this.element, "lacking").hidden = !this.lacking.length;
    const cameras = this.files.flatMap((file, i) => (file.shows ? [new Option(file.name, i)] : []));
    part(this.element, "camera").replaceChildren(...cameras);
    part(this.element, "camera").hidden = cameras.length < 2;
    // It keeps its place while files load, which on a slow disk takes long enough to be seen.
    this.loading = this.files.filter((file) => file.state === "loading");
    part(this.element, "screen").hidden = !cameras.length && !this.loading.some((file) => file.video);
    this.ready = this.files.some((file) => file.state === "ready");
    part(this.element, "deck").hidden = !this.ready && !this.loading.length;
    part(this.element, "play").disabled = !this.ready;
    document.body.classList.toggle("playable", this.ready);
    this.follow(true);
    if (this.asked && !this.loading.length) this.hear(this.asked);
  }

  // Files go by name, with any ending, so a converted copy serves. A lone file may have any name.
  pick(input) {
    const stem = (name) => name.replace(/\.[^.]*$/, "").normalize().toLowerCase();
    const lacking = [...this.lacking];
    for (const chosen of input.files) {
      const place = lacking.findIndex((file) => stem(file.name) === stem(chosen.name));
      if (place >= 0 || input.files.length === 1) lacking.splice(Math.max(place, 0), 1)[0]?.pick(chosen);
    }
    input.value = "";
  }

  seek(time, spans = []) {
    if (!this.ready) return;
    this.spans = spans;
    this.time = Math.min(Math.max(time, this.start), this.end);
    this.element.classList.add("used");
    this.follow(true);
  }

  play() {
    if (this.time >= this.end || this.nextStart() === Infinity) this.seek(this.start);
    this.element.classList.add("used");
    this.timer ||= setInterval(() => this.tick(), Player.TICK);
    this.follow(true);
  }

  pause() {
    clearInterval(this.timer);
    this.timer = null;
    this.spans = [];
    this.asked = null;
    if (this.files.length) this.follow(false);
  }

  // Plays spans of start and end, one after the other, as soon as there is a file to play.
  hear(spans) {
    this.asked = !this.ready && this.loading.length ? spans : null;
    if (this.asked) return;
    if (!this.ready) return this.element.scrollIntoView({ block: "center" });
    this.seek(spans[0][0], spans);
    this.play();
  }

  // The first time from now that some file holds.
  nextStart() {
    const left = this.files.filter((file) => file.state === "ready" && file.end > this.time);
    return Math.max(this.time, Math.min(...left.map((file) => file.offset)));
  }

  tick() {
    const [lead] = this.active;
    if (lead?.media.seeking) return;
    if (lead) this.time = lead.media.ended ? lead.end : Math.max(this.time, lead.toMeeting(lead.media.currentTime));
    if (this.spans.length && this.time >= this.spans[0][1]) {
      return this.spans.length > 1 ? this.hear(this.spans.slice(1)) : this.pause();
    }
    if (this.nextStart() >= this.end) return this.pause();
    this.time = this.nextStart();
    this.follow(false);
  }

  // Shows one camera and sounds every microphone that holds this moment, in step with the first.
  follow(jump) {
    const held = this.files.filter((file) => file.holds(this.time));
    const cameras = held.filter((file) => file.shows);
    // A camera's next chapter starts where its last one ends.
    const gap = (file) => Math.abs(file.offset - (this.wanted?.end ?? this.start));
    const shown = cameras.includes(this.wanted) ? this.wanted : cameras.sort((a, b) => gap(a) - gap(b))[0];
    const microphones = held.filter((file) => file.audio);
    const heard = microphones.length ? microphones : [shown ?? held[0]];
    const before = this.active;
    this.active = [...new Set([...heard, shown])].filter(Boolean);
    for (const file of this.files) {
      const { media } = file;
      const active = this.active.includes(file);
      Object.assign(media, { hidden: file !== shown, muted: !heard.includes(file) });
      if (active) {
        const ahead = media.currentTime - file.toFile(this.time);
        if (jump || !before.includes(file) || Math.abs(ahead) > Player.ADRIFT) {
          media.currentTime = file.toFile(this.time);
        } else media.playbackRate = Math.abs(ahead) > Player.IN_STEP ? 1 - Math.sign(ahead) / 10 : 1;
      }
      if (!(active && this.timer)) media.pause();
      // A pause that overtakes this rejects it, and a fault in the file reaches onerror.
      else if (media.paused && !media.ended) media.play().catch(() => {});
    }
    if (shown) {
      this.wanted = shown;
      part(this.element, "camera").value = this.files.indexOf(shown);
    }
    const slider = part(this.element, "slider");
    slider.value = this.time;
    slider.ariaValueText = clockTime(this.time);
    part(this.element, "time").textContent = `${clockTime(this.time)} / ${clockTime(this.end)}`;
    part(this.element, "play").textContent = this.timer ? "Pause" : this.ready ? "Play" : "Loading";
    this.onTime();
  }
}

// Puts a cursor on each figure whose axis is the meeting's time, and plays from where one is clicked.
function tieTimelines(player) {
  const scale = (plot) => {
    const { xaxis, margin, width } = plot.layout ?? {};
    if (!xaxis?.seconds) return null;
    const [first, last] = xaxis.range.map((edge) => edge * xaxis.seconds);
    return { first, last, margin, perSecond: (width - margin.l - margin.r) / (last - first) };
  };
  const plots = [...document.querySelectorAll(".plot")];
  const cursors = new Map();
  player.onTime = () => {
    for (const plot of plots.filter(scale)) {
      if (!cursors.has(plot)) {
        cursors.set(plot, plot.appendChild(make("i", { className: "cursor" })));
        plot.on("plotly_relayout", player.onTime);
      }
      const { first, last, margin, perSecond } = scale(plot);
      const cursor = cursors.get(plot);
      cursor.hidden = !player.element.matches(".used") || player.time < first || player.time > last;
      cursor.style.inset = `${margin.t}px auto ${margin.b}px ${margin.l + (player.time - first) * perSecond}px`;
    }
  };
  for (const plot of plots) {
    plot.addEventListener("click", (event) => {
      if (!scale(plot) || plot.dragged) return;
      const { first, last, margin, perSecond } = scale(plot);
      const time = first + (event.clientX - plot.getBoundingClientRect().left - margin.l) / perSecond;
      if (first <= time && time <= last) player.hear([[time, Infinity]]);
    });
  }
  addEventListener("toggle", player.onTime, true);
}

const player = document.getElementById("player") && new Player(document.getElementById("player"));
if (pageData("playback")) {
  tieTimelines(player);
  player.load(pageData("playback"));
  for (const button of document.querySelectorAll(".moments button")) {
    button.onclick = () => player.hear([[Number(button.dataset.start), Number(button.dataset.end)]]);
  }
}
