// A meeting's corrected seats and voices, and the recordings.csv that a study's corrections make.

// As core.text.name_key: the reader takes names that differ only so for one person.
const nameKey = (name) => tidyName(name).normalize().toUpperCase().toLowerCase();
const tidyName = (name) => name.trim().replace(/\s+/g, " ");
const atOnce = (a, b) => Math.max(a.from ?? -Infinity, b.from ?? -Infinity) < Math.min(a.to ?? Infinity, b.to ?? Infinity);

// A seat is a person on camera, and a stay is one of their rows: a box in a file, for some time.
class Corrections {
  constructor(meeting) {
    this.meeting = meeting;
    this.key = Corrections.keyOf(meeting.name, meeting.version);
    this.recall();
  }
  // Corrections belong to one version of the rows: by default, that of the whole table.
  static keyOf(name, version = recordings.key) { return `teamsignals ${version} ${name}`; }
  static stored(name, version) {
    try { return localStorage.getItem(Corrections.keyOf(name, version)); } catch { return null; }
  }

  // The browser keeps corrections, so they outlast a visit to another page, and tabs agree.
  recall() {
    let kept = null;
    try { kept = localStorage.getItem(this.key); } catch { if (this.seats) return; }
    Object.assign(this, JSON.parse(kept ?? JSON.stringify(this.meeting.state)));
  }
  keep() {
    if (!this.changed) return this.release();
    try { localStorage.setItem(this.key, this.text); } catch { /* They last while the page is open. */ }
  }
  release() {
    try { localStorage.removeItem(this.key); } catch { /* Storage is turned off. */ }
  }
  discard() {
    Object.assign(this, structuredClone(this.meeting.state));
    this.keep();
  }
  get text() { return JSON.stringify({ seats: this.seats, stays: this.stays, voices: this.voices }); }
  get changed() { return this.text !== JSON.stringify(this.meeting.state); }

  get kept() { return this.stays.filter((stay) => !stay.removed); }
  staysOf(seat) { return this.stays.filter((stay) => stay.seat === seat); }
  isTaken(seat) { return this.kept.some((stay) => stay.seat === seat); }

  // Whether a name was made up, by the analysis or by this editor.
  isLabel(name) {
    const parted = this.voices.filter((voice) => voice.alone !== voice.was).map((voice) => voice.alone);
    return [...this.meeting.labels, ...this.seats.map((seat) => seat.label), ...parted].includes(name ?? "");
  }
  get names() {
    const seated = this.seats.filter((_, place) => this.isTaken(place)).map((seat) => seat.name);
    const heard = this.voices.filter((voice) => !voice.removed).map((voice) => this.voiceName(voice));
    return [...seated, ...heard].filter((name) => !this.isLabel(name)).map(tidyName);
  }
  // What the person who was called `was` is called now.
  nameOf(was) {
    const voice = this.voices.find((voice) => voice.was === was);
    return this.seats.find((seat) => seat.was === was)?.name ?? (voice ? this.voiceName(voice) : was);
  }
  samplesOf(person) { return this.meeting.samples.find((sample) => sample.person === person)?.spans ?? []; }

  // A stay, and the same one in its camera's other chapters, which change with it.
  twins(stay) {
    const mark = ({ seat, box, from, to }) => String([seat, box, from, to]);
    return this.stays.filter((other) => other === stay || (other.offset !== stay.offset && mark(other) === mark(stay)));
  }
  change(stay, values) {
    for (const twin of this.twins(stay)) Object.assign(twin, values);
  }

  // A new seat in the middle of a camera's picture, in all its chapters.
  add(camera) {
    const { width, height } = this.meeting.cameras[camera];
    const used = new Set([...Object.values(this.meeting.named), ...this.meeting.people, ...this.seats.map((seat) => seat.name)].map(nameKey));
    let number = this.seats.length + 1;
    while (used.has(`p${number}`)) number += 1;
    const seat = this.seats.push({ was: null, name: `P${number}`, label: `P${number}` }) - 1;
    const box = [0.4 * width, 0.3 * height, 0.2 * width, 0.4 * height].map(Math.round);
    const chapters = this.stays.filter((stay) => stay.camera === camera).flatMap((stay) => this.twins(stay));
    const offsets = new Map([[camera, null], ...chapters.map((stay) => [stay.camera, stay.offset])]);
    const added = [...offsets].map(([camera, offset]) => ({ row: null, camera, seat, box, from: null, to: null, offset }));
    this.stays.push(...added);
    return added[0];
  }

  // What a person's other rows are now called. A named seat that is given someone else's name was
  // that person's all along, so the microphone and badge of its former owner stay theirs.
  carried(was) {
    const voice = this.voices.find((voice) => voice.was === was && (voice.seat ?? voice.name) !== null);
    const seat = this.seats.find((seat) => seat.was === was);
    const name = seat?.name ?? (voice ? this.voiceName(voice) : was);
    const others = [...Object.values(this.meeting.named), ...this.meeting.people].filter((other) => other !== was);
    const renamed = this.meeting.labels.includes(was) || !seat;
    return !renamed && others.map(nameKey).includes(nameKey(name)) ? was : name;
  }
  voiceName(voice) {
    return voice.seat === null ? voice.name ?? this.carried(voice.was) : this.seats[voice.seat].name;
  }
  seatOf(voice) {
    const name = nameKey(this.voiceName(voice));
    return this.seats.findIndex((seat, place) => this.isTaken(place) && nameKey(seat.name) === name);
  }

  // The seat on whose card a voice is shown, or -1. A voice keeps its card while it is named.
  cardOf(voice) { return voice.seat === null && voice.name !== null ? -1 : this.seatOf(voice); }

  // The meeting's rows that change, by their place in the table: none, one or more for each.
  rows(table) {
    const { cameras, named, heard } = this.meeting;
    const rows = new Map(this.meeting.rows.map((row) => [row, [table[row]]]));
    const person = (name) => ({ person: guarded(tidyName(name)) });
    const bare = ({ meeting, kind, path, select, offset, drift }) => ({ meeting, kind, path, select, offset, drift });
    for (const [row, was] of Object.entries(named)) rows.set(+row, [{ ...table[row], ...person(this.carried(was)) }]);
    for (const voice of this.voices) {
      for (const row of voice.rows) rows.set(row, voice.removed ? [] : [{ ...table[row], ...person(this.voiceName(voice)) }]);
    }
    // A row with no box would have the picture searched again, and a removed seat found.
    for (const stay of this.stays) for (const row of cameras[stay.camera].rows) rows.set(row, []);
    for (const stay of this.kept) {
      const cameraRows = cameras[stay.camera].rows;
      const before = this.meeting.state.stays.find(({ row }) => row === stay.row);
      const cells = { ...(before ? table[stay.row] : bare(table[cameraRows[0]])), ...person(this.seats[stay.seat].name) };
      const { label } = this.seats[stay.seat];
      if (label && !before) Object.assign(cells, { known_as: label, named_by: recordings.automatic });
      for (const edge of ["from", "to"]) if (stay[edge] !== before?.[edge]) cells[edge] = String(stay[edge] ?? "");
      rows.get(stay.row ?? cameraRows.at(-1)).push({ ...cells, box: stay.box.join(" ") });
    }
    // With no seat left, the cameras still serve as the room's microphone.
    if (heard && this.stays.length && !this.kept.length) {
      for (const { rows: [row] } of cameras) rows.set(row, [{ ...bare(table[row]), kind: "audio" }]);
    }
    return rows;
  }

  // What would be refused or misread, as sentences.
  problems(table) {
    const found = [];
    const name = (stay) => this.seats[stay.seat].name;
    for (const stay of this.kept) {
      if (!tidyName(name(stay))) found.push(`Seat ${stay.seat + 1} needs a name.`);
      if (!atOnce(stay, stay)) found.push(`A box of seat ${stay.seat + 1} ends before it starts.`);
      for (const other of this.kept.filter((other) => other.seat > stay.seat && other.camera === stay.camera && atOnce(stay, other))) {
        const both = `Seats ${stay.seat + 1} and ${other.seat + 1}`;
        if (nameKey(name(stay)) === nameKey(name(other))) found.push(`${both} have one name, but are in one picture at the same time.`);
        else if (String(stay.box) === String(other.box)) found.push(`${both} have the same box at the same time; move one.`);
      }
      if (this.kept.some((other) => other !== stay && other.seat === stay.seat && other.camera === stay.camera && atOnce(stay, other))) {
        found.push(`Seat ${stay.seat + 1} has two boxes in one picture at the same time.`);
      }
    }
    for (const voice of this.voices) if (!voice.removed && !tidyName(this.voiceName(voice))) found.push(`${voice.label} needs a name.`);
    if (![...this.rows(table).values()].flat().length) found.push("Nothing would be left of the meeting; keep a seat or a voice.");
    return [...new Set(found)];
  }
}

// As formats.table_writer: text that a spreadsheet would run gets an apostrophe.
function guarded(text) {
  const runs = new RegExp(`^${recordings.formula}`).test(text) && !new RegExp(`^${recordings.number}$`).test(text);
  return runs ? `'${text}` : text;
}

// The rows of recordings.csv, each with its cells by column.
function tableRows() {
  return recordings.rows.map((cells) => Object.fromEntries(recordings.header.map((column, i) => [column, cells[i]])));
}

// The whole table, in which only the corrected meetings' rows differ.
function correctedTable(corrections, table) {
  const changed = new Map(corrections.filter((edits) => edits.changed).flatMap((edits) => [...edits.rows(table)]));
  const rows = table.flatMap((row, place) => changed.get(place) ?? [row]);
  const needed = ["box", "from", "to", "known_as", "named_by"].filter((column) => rows.some((row) => row[column]));
  const header = [...new Set([...recordings.header, ...needed])];
  const field = (text = "") => (/[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  const lines = [header, ...rows.map((row) => header.map((column) => row[column]))];
  const text = lines.map((cells) => `${cells.map(field).join(",")}\n`).join("");
  return /^[\0-\x7f]*$/.test(text) ? text : `\ufeff${text}`;
}
