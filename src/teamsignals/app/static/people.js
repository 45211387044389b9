// The report's editor, saving into the study: one meeting after another, with names suggested.

// Each person of each meeting. Those who seem to be one person share the number `same`.
const sightings = pageData("people");
const sameAs = (edits, person) => sightings.find((each) => each.meeting === edits.meeting.name && each.person === person)?.same;
const sample = new Audio();
const speakers = document.querySelector("#speakers form");

class StudyEditor extends Editor {
  // The meetings to ask about: those in which nobody has a name, or someone's can be guessed.
  get waiting() {
    const guessable = (edits) => edits.meeting.labels.some((label) => this.guess(edits, label));
    return this.all.filter((edits) => !edits.saved && (edits.changed || !edits.names.length || guessable(edits)));
  }
  get unsaved() { return this.edits.changed ? [this.edits] : []; }
  first() { return this.waiting[0] ?? this.all[0]; }

  open(edits) {
    sample.pause();
    if (edits.saved) return location.reload(); // its rows are no longer those of this page
    super.open(edits);
    const guessed = [...edits.seats, ...edits.voices].some((owner) => owner.suggested);
    document.getElementById("meeting-title").textContent = edits.meeting.name;
    document.getElementById("lead").textContent = guessed
      ? "We filled in the names that fit each voice and look. Correct any that are wrong, then save."
      : edits.names.length ? "Change a name or a voice, then save."
      : `Listen to each person, and type their name.${this.all.length > 1 ? " In the team's other meetings we then suggest these names." : ""}`;
    const found = edits.voices.filter((voice) => !voice.source && voice.speaks).length;
    const fewer = found < edits.meeting.speakers;
    Object.assign(speakers.parentElement, { hidden: !found, open: fewer });
    Object.assign(speakers.previousElementSibling, { hidden: !fewer, textContent: `Only ${found} could be told apart. The others may say too little, or sound too alike in this recording.` });
    speakers.elements.speakers.value = edits.meeting.speakers ?? "";
    if (!edits.names.length) this.part("cards").querySelector("input")?.focus({ preventScroll: true });
  }

  // The name that the user gave, in another meeting, to whoever seems to be this `person`.
  guess(edits, person) {
    const same = sameAs(edits, person);
    for (const other of sightings.filter((each) => each.same === same && each.meeting !== edits.meeting.name)) {
      const theirs = this.all.find(({ meeting }) => meeting.name === other.meeting);
      const name = theirs?.saved ? theirs.nameOf(other.person) : other.name;
      if (name && !theirs?.isLabel(name) && !edits.meeting.people.includes(name)) return tidyName(name);
    }
    // A personal microphone's file is often called after its wearer.
    const [, first, rest] = /^Mic (\p{L})([\p{L} '-]+)$/u.exec(person) ?? [];
    return first ? first.toUpperCase() + rest : null;
  }
  suggest(edits) {
    if (edits.changed) return;
    for (const seat of edits.seats.filter((seat) => edits.isLabel(seat.name))) {
      const name = this.guess(edits, seat.was);
      if (name) Object.assign(seat, { name, suggested: true });
    }
    for (const voice of edits.voices.filter((voice) => edits.cardOf(voice) < 0 && edits.isLabel(voice.was))) {
      const name = this.guess(edits, voice.was);
      const seat = edits.seats.findIndex((seat) => name && nameKey(seat.name) === nameKey(name));
      if (name) Object.assign(voice, seat < 0 ? { name, suggested: true } : { seat });
    }
  }

  listen(person, button) {
    const wanted = address(`voice?${new URLSearchParams({ meeting: this.edits.meeting.name, person })}`);
    if (sample.src === wanted && !sample.paused) return sample.pause();
    player.pause();
    const show = (text) => {
      for (const other of this.part("cards").querySelectorAll("[id^=listen]")) other.textContent = other === button ? text : "Listen";
    };
    const onerror = () => {
      show("Listen");
      tell("This voice cannot be played", "Its recording may have been moved or deleted.");
    };
    Object.assign(sample, { src: wanted, onpause: () => show("Listen"), onerror });
    sample.play().catch(() => {}); // a pause may overtake it, and a fault reaches onerror
    show("Stop");
  }

  drawStatus() {
    super.drawStatus();
    const { edits, waiting } = this;
    const more = waiting.some((other) => other !== edits);
    const verb = edits.changed ? "Save, and go" : "Go";
    this.part("save").textContent = `${verb} to the ${more ? "next meeting" : "team's progress"}`;
    this.part("status").textContent = "";
    this.part("discard").textContent = "Undo changes";
    this.part("kept").hidden ||= !Corrections.stored(edits.meeting.name, edits.meeting.version);
    document.getElementById("steps").replaceChildren(...(this.all.length < 2 ? [] : this.all).map((other, place) => {
      const properties = { href: this.addressOf(other), title: other.meeting.name, className: waiting.includes(other) ? "" : "done" };
      return make("li", {}, make("a", { ...properties, ariaCurrent: other === edits ? "step" : null }, `Meeting ${place + 1}`));
    }));
  }

  async save() {
    const { edits, table } = this;
    if (edits.changed) {
      const [corrected, name] = [edits.rows(table), table[edits.meeting.rows[0]].meeting];
      const rows = table.flatMap((row, place) => (row.meeting === name ? corrected.get(place) ?? [row] : []));
      if (!(await post("people", { meeting: edits.meeting.name, given: edits.meeting.given, rows }, this.part("save")))) return;
      edits.release();
    }
    edits.saved = true;
    const [next] = this.waiting;
    if (!next) return void (location.href = address(`progress${location.search}`));
    this.turnTo(next);
    document.getElementById("meeting-title").focus();
  }
}

const studyEditor = new StudyEditor(document.getElementById("editor"), pageData("seating"));
speakers.onsubmit = async (event) => {
  event.preventDefault();
  const { edits } = studyEditor;
  if (!(await post("speakers", { meeting: edits.meeting.name, speakers: speakers.elements.speakers.value || null }, event.submitter))) return;
  edits.release();
  location.hash = studyEditor.addressOf(edits);
  location.reload();
};
// What was typed is kept, but does not count until it is saved.
addEventListener("click", (event) => {
  const { name, version } = studyEditor.edits.meeting;
  const leaves = event.target.closest(".app-bar a") && Corrections.stored(name, version);
  if (leaves && !confirm("Your changes to this meeting are not saved, so other pages will not show them. Leave anyway?")) event.preventDefault();
});
// Enter goes on to the next name, and after the last to Save.
studyEditor.part("cards").onkeydown = ({ key, target, currentTarget }) => {
  const fields = [...currentTarget.querySelectorAll("input:enabled")];
  if (key === "Enter" && fields.includes(target)) setTimeout(() => (fields[fields.indexOf(target) + 1] ?? studyEditor.part("save")).focus());
};
