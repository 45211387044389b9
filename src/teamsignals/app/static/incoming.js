// The proposed meetings, for the user to correct and confirm.

const form = document.getElementById("incoming");
const proposals = pageData("proposals").map(([name, team, day, dated, files, seconds]) => ({ name, team, day, dated, files, seconds }));
const wanted = () => proposals.filter((proposal) => !proposal.leftOut);
const baseName = (path) => path.split("/").at(-1);

function row(proposal, place) {
  const action = (text, act) => make("button", { id: `${text} ${place}`, type: "button", className: "plain", onclick: () => { act(); draw(); } }, text);
  const field = (title, key, properties, note) => {
    const input = make("input", { ...properties, value: proposal[key], disabled: Boolean(proposal.leftOut), ariaLabel: `${title} of ${proposal.name}` });
    if (key === "team") input.setAttribute("list", "team-names");
    input.oninput = () => {
      proposal[key] = input.value;
      if (key === "team") drawButtons(proposal.team);
    };
    return make("label", {}, title, input, note && make("small", {}, note));
  };
  const join = () => {
    proposals.splice(place, 1);
    proposals[place - 1].files.push(...proposal.files);
  };
  const split = () => proposals.splice(place, 1, ...proposal.files.map((file) => ({ ...proposal, name: baseName(file), files: [file], seconds: 0 })));
  const actions = make("div", { className: "actions" },
    action(proposal.leftOut ? "Add after all" : "Leave out", () => (proposal.leftOut = !proposal.leftOut)),
    place > 0 && !proposal.leftOut && !proposals[place - 1].leftOut && action("Same meeting as above", join),
    proposal.files.length > 1 && !proposal.leftOut && action("Each file is a meeting", split));
  const facts = [proposal.seconds && clockTime(proposal.seconds), proposal.files.map(baseName).join(", ")].filter(Boolean).join(" · ");
  return make("li", { className: proposal.leftOut ? "left-out" : "" },
    make("div", {}, make("strong", {}, proposal.name), make("small", {}, facts), actions),
    field("Team", "team", { required: true, autocomplete: "off", maxLength: 100 }),
    field("Date", "day", { type: "date" }, !proposal.dated && "When the file was saved"));
}

// `team` is the one to offer for all meetings: the last that was typed.
function drawButtons(team = wanted()[0]?.team) {
  const count = wanted().length;
  Object.assign(document.getElementById("add"), { disabled: !count, textContent: `Analyze ${count} meeting${count === 1 ? "" : "s"}` });
  Object.assign(document.getElementById("one-team"), {
    hidden: !team || wanted().every((proposal) => proposal.team === team),
    textContent: `Put them all in the team “${team}”`,
    onclick: () => {
      for (const proposal of proposals) proposal.team = team;
      draw();
    },
  });
}

function draw() {
  refill(form.querySelector("ol"), proposals.map(row));
  drawButtons();
}

form.onsubmit = (event) => {
  event.preventDefault();
  post("incoming", { meetings: wanted().map(({ files, team, day }) => ({ files, team, day: day || null })) }, document.getElementById("add"));
};
draw();
