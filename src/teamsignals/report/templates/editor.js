// The editor of who is who: a card for each person, and their boxes over the picture. In a report it
// saves a download of recordings.csv. The app extends it, and saves into the study.

class Editor {
  constructor(element, meetings) {
    this.part = (name) => part(element, name);
    this.table = tableRows();
    this.all = meetings.map((meeting) => new Corrections(meeting));
    this.part("save").onclick = () => this.save();
    this.part("add").onclick = () => {
      this.stay = this.edits.add(this.camera);
      this.update();
      document.getElementById(`name-${this.stay.seat}`).focus();
    };
    this.part("discard").onclick = () => {
      if (!confirm("Undo every change to this meeting that is not saved?")) return;
      this.edits.discard();
      this.open(this.edits);
    };
    this.part("camera").onchange = (event) => this.look(+event.target.value);
    // A field's change comes between the press and the release of the next click, whose target a
    // redrawing would replace. So a number takes effect as it is typed.
    this.part("fields").oninput = (event) => this.takeField(event.target);
    this.part("fields").onchange = () => this.drawFields();
    this.part("drop").onclick = () => this.remove(this.edits.twins(this.stay), !this.stay.removed);
    addEventListener("storage", () => {
      for (const edits of this.all) if (!edits.saved) edits.recall();
      this.open(this.edits);
    });
    if (this.part("meeting")) this.part("meeting").onchange = (event) => this.turnTo(this.all[event.target.selectedIndex]);
    const kept = this.all.find((edits) => edits.changed);
    if (kept) element.closest("details")?.setAttribute("open", "");
    const follow = () => {
      const edits = this.all.find((edits) => this.addressOf(edits) === location.hash) ?? kept ?? this.first();
      if (edits.meeting.playback) player.load(edits.meeting.playback);
      this.open(edits);
    };
    if (this.all.length > 1) addEventListener("hashchange", follow);
    follow();
  }

  first() { return this.all[0]; }
  addressOf(edits) { return `#${encodeURIComponent(edits.meeting.name)}`; }
  turnTo(edits) { location.hash = this.addressOf(edits); }

  open(edits) {
    this.edits = edits;
    const { cameras } = edits.meeting;
    if (this.part("meeting")) this.part("meeting").selectedIndex = this.all.indexOf(edits);
    this.part("kept").hidden = !edits.changed;
    this.part("seating").hidden = !cameras.length;
    this.part("camera").hidden = cameras.length < 2;
    this.part("camera").replaceChildren(...cameras.map(({ name }, place) => new Option(name, place)));
    const teammates = this.all.filter((other) => other.meeting.team === edits.meeting.team);
    const names = new Set(teammates.flatMap((other) => other.names));
    document.getElementById("known-names").replaceChildren(...[...names].map((name) => new Option(name)));
    this.suggest(edits);
    this.look(0);
  }
  suggest() {}

  // Turns to a camera, and to a box that its picture shows.
  look(camera) {
    const stays = this.edits.kept.filter((stay) => stay.camera === camera);
    Object.assign(this, { camera, stay: stays.find((stay) => this.viewOf(stay)) ?? stays[0] });
    this.draw();
  }
  select(stay) {
    if (stay === this.stay) return;
    Object.assign(this, { stay, camera: stay.camera });
    this.drawPicture();
  }
  viewOf(stay) {
    return this.edits.meeting.cameras[stay.camera].views.find(({ time }) => atOnce(stay, { from: time, to: time + 1e-6 }));
  }
  pictureOf(view) {
    return view.picture ?? document.querySelector(`[data-view="${view.number}"]`).href.baseVal;
  }
  remove(things, removed) {
    for (const thing of things) thing.removed = removed || undefined;
    this.update();
  }
  colour(seat) {
    const { colours, spare } = this.edits.meeting;
    return colours[seat] ?? spare[(seat - colours.length) % spare.length];
  }

  update() {
    this.edits.keep();
    this.draw();
  }
  draw() {
    const { edits } = this;
    const alone = edits.voices.filter((voice) => edits.cardOf(voice) < 0);
    refill(this.part("cards"), [...edits.seats.map((_, place) => this.seatCard(place)), ...alone.map((voice) => this.voiceCard(voice))]);
    this.drawNames();
  }
  // All that shows a name, apart from the field in which one is being typed.
  drawNames() {
    const { edits } = this;
    edits.voices.forEach((voice, place) => {
      const choice = document.getElementById(`match-${place}`);
      choice?.replaceChildren(new Option("No seat", -1), ...this.seatOptions((seat) => edits.isTaken(seat)));
      if (choice) choice.value = edits.seatOf(voice);
    });
    this.drawStays();
    this.drawPicture();
    this.drawStatus();
  }

  seatCard(place) {
    const { edits } = this;
    const [seat, stays, taken] = [edits.seats[place], edits.staysOf(place), edits.isTaken(place)];
    const name = this.nameField(seat, seat.name, { id: `name-${place}`, ariaLabel: `Name of seat ${place + 1}`, disabled: !taken }, (name) => (seat.name = name));
    name.onfocus = () => this.stay?.seat === place || this.select(stays.find((stay) => stay.camera === this.camera && this.viewOf(stay)) ?? stays[0]);
    const voices = edits.voices.filter((voice) => edits.cardOf(voice) === place).map((voice) => this.voiceControls(voice));
    if (taken && !voices.length) {
      // Given turns say when a seat's person speaks, though no voice was sought.
      const given = edits.samplesOf(seat.was).length && !edits.voices.some((voice) => voice.was === seat.was);
      const heard = given ? this.listenButton(seat.was, `seat ${place + 1}`) : edits.voices.length && make("small", {}, "No voice was matched to this seat.");
      voices.push(heard && make("div", { className: "voice" }, heard));
    }
    const remove = stays.length && this.removeButton(`seat ${place + 1}`, stays, taken);
    return this.card(seat, taken, this.colour(place), make("b", {}, `${place + 1}`), this.face(seat.was), name, ...voices, remove);
  }

  voiceCard(voice) {
    const { edits } = this;
    const properties = { id: `voice-${edits.voices.indexOf(voice)}`, ariaLabel: `Name of ${voice.label}`, disabled: Boolean(voice.removed) };
    const name = this.nameField(voice, edits.voiceName(voice), properties, (name) => Object.assign(voice, { seat: null, name }));
    const face = make("div", { className: "face" }, make("bdi", {}, voice.label));
    return this.card(voice, !voice.removed, "var(--line)", null, face, name, this.voiceControls(voice));
  }

  card(owner, kept, colour, number, face, name, ...controls) {
    const className = !kept ? "removed" : owner.suggested ? "suggested" : "";
    const guess = kept && owner.suggested && make("small", { className: "guess" }, "Our guess. Is it right?");
    return make("li", { className, style: `--colour:${colour}` }, number, face, name, guess, ...controls);
  }

  // A made-up label such as P1 shows as an empty field, and comes back if the field is emptied.
  nameField(owner, name, properties, rename) {
    const label = [owner.alone, owner.label, owner.was].find((label) => this.edits.isLabel(label)) ?? "";
    const field = make("input", { ...properties, value: this.edits.isLabel(name) ? "" : name, placeholder: "Name", autocomplete: "off", maxLength: 100 });
    field.setAttribute("list", "known-names");
    field.oninput = () => {
      rename(tidyName(field.value) ? field.value : label);
      delete owner.suggested;
      field.parentElement.classList.remove("suggested");
      field.parentElement.querySelector(".guess")?.remove();
      this.edits.keep();
      this.drawNames();
    };
    return field;
  }

  face(person) {
    const { faces, cameras } = this.edits.meeting;
    const face = faces.find((face) => face.person === person);
    const camera = face && cameras.find(({ views }) => views.some(({ number }) => number === face.view));
    if (!camera) return make("div", { className: "face" }, "No picture");
    const [x, y, side] = face.square;
    const share = (pixels) => `${(100 * pixels) / side}%`;
    const style = `left:${share(-x)};top:${share(-y)};width:${share(camera.width)};height:${share(camera.height)}`;
    return make("div", { className: "face" }, make("img", { alt: "", style, src: this.pictureOf(camera.views.find(({ number }) => number === face.view)) }));
  }

  voiceControls(voice) {
    const { edits } = this;
    const place = edits.voices.indexOf(voice);
    const choice = !voice.removed && edits.kept.length && make("select", { id: `match-${place}`, ariaLabel: `Seat of ${voice.label}` });
    if (choice) {
      choice.onchange = () => {
        if (choice.value >= 0) voice.seat = +choice.value;
        else Object.assign(voice, { seat: null, name: voice.alone });
        this.update();
      };
    }
    const heard = edits.samplesOf(voice.was).length;
    const why = !heard && make("small", {}, voice.speaks ? "Never heard speaking alone." : "Not heard in this recording.");
    const source = voice.source && make("small", {}, voice.source);
    const remove = voice.removable && this.removeButton(voice.label, [voice], !voice.removed);
    return make("div", { className: "voice" }, heard && this.listenButton(voice.was, voice.label), choice && make("label", {}, "Voice of", choice), why, source, remove);
  }

  listenButton(person, label) {
    return make("button", { id: `listen ${label}`, ariaLabel: `Listen to ${label}`, onclick: (event) => this.listen(person, event.currentTarget) }, "Listen");
  }
  listen(person) { player.hear(this.edits.samplesOf(person)); }

  removeButton(label, things, kept) {
    const verb = kept ? "Remove" : "Restore";
    return make("button", { id: `remove ${label}`, className: "remove", ariaLabel: `${verb} ${label}`, onclick: () => this.remove(things, kept) }, `${verb} ${label}`);
  }

  drawStays() {
    const { edits } = this;
    refill(this.part("stays"), edits.seats.flatMap(({ name }, place) => {
      const distinct = edits.staysOf(place).filter((stay) => edits.twins(stay)[0] === stay).sort((a, b) => (a.from ?? 0) - (b.from ?? 0));
      const chips = distinct.map((stay) => {
        const id = `stay-${edits.stays.indexOf(stay)}`;
        return make("button", { id, className: stay.removed ? "removed" : "", onclick: () => this.select(stay) }, this.describe(stay));
      });
      return chips.length < 2 ? [] : [make("li", {}, make("bdi", {}, `${place + 1} · ${name}`), ...chips)];
    }));
  }

  describe({ from, to, camera }) {
    if (from === null && to === null) return this.edits.meeting.cameras[camera].name;
    return to === null ? `from ${clockTime(from)}` : from === null ? `until ${clockTime(to)}` : `${clockTime(from)} to ${clockTime(to)}`;
  }

  drawPicture() {
    const { edits, stay } = this;
    const camera = edits.meeting.cameras[this.camera];
    if (!camera) return;
    const held = stay ? this.viewOf(stay) : camera.views[0];
    const view = held ?? camera.views[0];
    const file = player.files.find((file) => camera.rows.includes(file.row) && file.shows);
    const [first, last] = file ? [file.offset, file.end] : [player.start, player.end];
    const time = held?.time ?? (Math.max(stay.from ?? first, first) + Math.min(stay.to ?? last, last)) / 2;
    const picture = this.pictureOf(view);
    if (this.part("still").getAttribute("src") !== picture) this.part("still").src = picture;
    // A stay that no stored frame shows is drawn over the recording itself, where that plays.
    const film = this.part("film");
    film.hidden = Boolean(held) || !file?.holds(time);
    if (!film.hidden) {
      if (film.src !== file.media.src) film.src = file.media.src;
      film.currentTime = file.toFile(time);
    }
    this.part("moment").textContent = `${camera.name} at ${clockTime(film.hidden ? view.time : time)}${held || !film.hidden ? "" : ", which is outside this box's time"}`;
    this.part("camera").value = this.camera;
    const [stage, fields] = [this.part("stage"), this.part("fields")];
    stage.style.cssText = `--shape:${camera.width}/${camera.height};--width:${(32 * camera.width) / camera.height}rem`;
    const shown = edits.kept.filter((other) => other.camera === this.camera && (other === stay || atOnce(other, { from: time, to: time + 1e-6 })));
    const layers = shown.map((other) => make("div", { className: "layer" }, this.box(other, camera)));
    for (const layer of stage.querySelectorAll(".layer")) layer.remove();
    // The fields stay where they are, as moving them would take the keyboard from them.
    const before = shown.indexOf(stay) + 1;
    fields.before(...layers.slice(0, before));
    fields.after(...layers.slice(before));
    this.drawFields();
  }

  box(stay, camera) {
    const label = `${stay.seat + 1} · ${this.edits.seats[stay.seat].name}`;
    const id = `box-${this.edits.stays.indexOf(stay)}`;
    return movableBox({ id, label, colour: this.colour(stay.seat), pixels: stay.box }, camera, {
      chosen: ({ target }) => {
        this.stay = stay;
        target.parentElement.after(this.part("fields"));
        this.drawFields();
      },
      moved: (box) => {
        this.edits.change(stay, { box });
        this.drawFields();
      },
      settled: () => {
        this.edits.keep();
        this.drawStatus();
      },
      deleted: () => {
        this.remove(this.edits.twins(stay), true);
        this.part("drop").focus();
      },
    });
  }

  drawFields() {
    const { edits, stay } = this;
    const fields = this.part("fields");
    fields.hidden = !stay;
    if (!stay) return;
    const place = edits.stays.indexOf(stay);
    for (const box of this.part("stage").querySelectorAll(".box")) box.classList.toggle("chosen", box.id === `box-${place}`);
    for (const chip of this.part("stays").querySelectorAll("button")) chip.ariaPressed = chip.id === `stay-${place}`;
    const values = [...stay.box, stay.from ?? "", stay.to ?? ""];
    fields.querySelectorAll("input").forEach((field, i) => field === this.typing || (field.value = values[i]));
    const seat = fields.querySelector("select");
    seat.replaceChildren(...this.seatOptions(() => true));
    seat.value = stay.seat;
    const drop = stay.removed ? "Restore this box" : "Remove this box";
    if (this.part("drop").textContent !== drop) this.part("drop").textContent = drop;
  }

  takeField(field) {
    const { stay } = this;
    const { name, value } = field;
    const camera = this.edits.meeting.cameras[stay.camera];
    const side = ["left", "top", "width", "height"].indexOf(name);
    if (side < 0) {
      this.edits.change(stay, { [name]: value === "" ? null : Math.round(100 * value) / 100 });
    } else if (value !== "") {
      const step = value - stay.box[side];
      const way = side % 2 ? [0, step] : [step, 0];
      this.edits.change(stay, { box: shifted(stay.box, side > 1 ? "se" : "", ...way, camera) });
    }
    this.typing = field;
    this.update();
    this.typing = null;
  }

  seatOptions(wanted) {
    return this.edits.seats.flatMap(({ name }, place) => (wanted(place) ? [new Option(this.edits.isLabel(name) ? `Seat ${place + 1}` : `${place + 1} · ${name}`, place)] : []));
  }

  // The meetings whose corrections Save would save.
  get unsaved() { return this.all.filter((edits) => edits.changed); }

  drawStatus() {
    const { unsaved } = this;
    const several = Boolean(this.part("meeting"));
    const problems = unsaved.flatMap((edits) => edits.problems(this.table).map((text) => (several ? `${edits.meeting.name}: ${text}` : text)));
    this.part("notices").replaceChildren(...problems.map((text) => make("p", { className: "notice" }, text)));
    this.part("save").disabled = problems.length > 0;
    this.part("discard").disabled = !this.edits.changed;
    this.part("saved").hidden = true;
    const where = several ? `${unsaved.length} of ${this.all.length} meetings changed` : "Changed";
    this.part("status").textContent = unsaved.length ? `${where}, and kept in this browser` : "No changes";
    this.all.forEach((edits, place) => {
      const option = this.part("meeting")?.options[place];
      if (option) option.text = edits.meeting.name + (edits.changed ? " (changed)" : "");
    });
  }

  save() {
    const href = URL.createObjectURL(new Blob([correctedTable(this.all, this.table)], { type: "text/csv" }));
    make("a", { href, download: "recordings.csv" }).click();
    this.part("saved").hidden = false;
  }
}

if (document.getElementById("editor")) {
  const element = document.getElementById("editor");
  part(element, recordings ? "apart" : "tools").remove();
  if (recordings && !document.body.dataset.app) new Editor(element, pageData("seating"));
}
// A study's meeting has its editor on another page, and still shows the names of the last run.
for (const link of recordings ? document.querySelectorAll("p.correcting a") : []) {
  if (Corrections.stored(decodeURIComponent(link.hash.slice(1)))) link.after(" · Your corrections are kept there, and count once you save them.");
}
