// The first page: taking in files, and the dialogs that edit and forget meetings.

const drop = document.getElementById("drop");
let upload = null; // the request that is under way

// Every file within a dropped file or folder, with its path from there.
async function filesIn(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((done, fail) => entry.file(done, fail))]];
  const [reader, found] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((done, fail) => reader.readEntries(done, fail))).length; ) {
    for (const inner of batch) found.push(...(await filesIn(inner)));
  }
  return found;
}

// The browser streams a file from its disk, so its size does not matter.
function send(name, file, advanced) {
  return new Promise((done, fail) => {
    upload = new XMLHttpRequest();
    upload.open("PUT", address(`incoming?${new URLSearchParams({ name, modified: file.lastModified / 1000 })}`));
    upload.responseType = "json";
    upload.upload.onprogress = (event) => advanced(event.loaded);
    upload.onload = () => (upload.status === 200 ? done() : fail(upload.response?.error ?? "teamsignals was started again; use its new page."));
    upload.onerror = () => fail(`${name} could not be copied. Check that it can be opened, and that teamsignals is still running.`);
    upload.onabort = () => fail(null);
    upload.send(file);
  });
}

async function take(found) {
  const files = found.filter(([name]) => !/(^|\/)\./.test(name));
  if (upload) return tell("One moment", "Add more when these files have been copied.");
  if (!files.length) return tell("Nothing to add", "That folder holds no files.");
  const [total, began] = [files.reduce((sum, [, file]) => sum + file.size, 0), Date.now()];
  const show = (copying) => ([part(drop, "idle").hidden, part(drop, "copying").hidden] = [copying, !copying]);
  let copied = 0;
  show(true);
  try {
    for (const [number, [name, file]] of files.entries()) {
      part(drop, "name").textContent = `Copying ${file.name} (${number + 1} of ${files.length})`;
      await send(name, file, (bytes) => {
        const share = (copied + bytes) / total || 0;
        const left = ((Date.now() - began) / 1000 / share) * (1 - share);
        drop.querySelector("progress").value = share;
        part(drop, "left").textContent = share ? `${Math.floor(100 * share)}%, about ${clockTime(left)} left` : "";
      });
      copied += file.size;
    }
    upload = null;
    location.href = address("incoming");
  } catch (why) {
    if (why) tell("Not everything was copied", why);
    refresh();
  }
  upload = null;
  show(false);
}

if (drop) {
  part(drop, "stop").onclick = () => upload?.abort();
  for (const input of drop.querySelectorAll("input")) {
    input.onchange = () => {
      take([...input.files].map((file) => [file.webkitRelativePath || file.name, file]));
      input.value = "";
    };
  }
  // The whole window takes a drop, or a near miss would open the file in place of the app.
  addEventListener("dragover", (event) => {
    event.preventDefault();
    document.body.classList.add("dragging");
  });
  addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dragging"));
  addEventListener("drop", async (event) => {
    event.preventDefault();
    document.body.classList.remove("dragging");
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const found = items.map((item) => (item.webkitGetAsEntry() ? filesIn(item.webkitGetAsEntry()) : [[item.getAsFile().name, item.getAsFile()]]));
    if (items.length) take((await Promise.all(found)).flat());
  });
  addEventListener("beforeunload", (event) => upload && event.preventDefault());
}

document.getElementById("quit").onclick = async ({ target }) => {
  if (!(await post(target.dataset.url, {}, target))) return;
  clearTimeout(nextLook);
  looks += 1;
  document.body.replaceChildren(make("h1", {}, "teamsignals has stopped"), make("p", { className: "lead" }, "You can close this tab. Unfinished work goes on when you start it again."));
};

const ticks = (fieldset, names, ticked) => {
  const tick = (value) => make("label", { className: "tick" }, make("input", { type: "checkbox", value, checked: ticked.includes(value) }), make("bdi", {}, value));
  fieldset.querySelector("div").replaceChildren(...names.map(tick));
  fieldset.hidden = !names.length;
  return () => [...fieldset.querySelectorAll(":checked")].map((box) => box.value);
};

// Each fills its form, and returns what sends it. `meeting` is that of the button's row, if any.
const dialogs = {
  details(form, team, meetings, meeting) {
    part(form, "title").textContent = meeting.name;
    [form.team.value, form.day.value] = [team, meeting.day];
    const guests = ticks(part(form, "guests"), [...new Set([...meeting.named, ...meeting.guests])], meeting.guests);
    return (button) => post("meeting", { meeting: meeting.name, team: form.team.value, day: form.day.value || null, guests: guests() }, button);
  },
  rename(form, team) {
    form.elements.title.value = team;
    return (button) => post("team", { team, name: form.elements.title.value }, button);
  },
  forget(form, team, meetings, meeting) {
    const names = meetings.map(({ name }) => name);
    const chosen = ticks(part(form, "meetings"), names, [meeting?.name]);
    const people = [...new Set(meetings.flatMap(({ named, guests }) => [...named, ...guests]))].sort();
    const choice = form.querySelector("select");
    choice.replaceChildren(new Option("Choose…", ""), ...people.map((person) => new Option(person)), new Option("The whole team"));
    choice.onchange = () => {
      const person = people[choice.selectedIndex - 1];
      const theirs = meetings.filter(({ named, likely, guests }) => (person ? [...named, ...likely, ...guests].includes(person) : choice.value));
      ticks(part(form, "meetings"), names, theirs.map(({ name }) => name));
    };
    form.onchange = () => {
      const { length } = chosen();
      const textContent = length ? `Erase ${length} meeting${length > 1 ? "s" : ""}, for everyone` : "Erase";
      Object.assign(form.querySelector(".danger"), { textContent, disabled: !length });
    };
    form.onchange();
    return async (button) => {
      const answer = await post("forget", { meetings: chosen(), copies: form.copies.checked }, button);
      if (!answer) return null;
      for (const key of Object.keys(localStorage)) if (chosen().some((name) => key.endsWith(` ${name}`))) localStorage.removeItem(key);
      const left = answer.left.length ? `\n\nThese may still tell of them, and are yours to delete:\n${answer.left.join("\n")}` : "";
      tell("Forgotten", `What was derived from ${chosen().join(", ")} is erased. Your original recordings are untouched.${left}`);
      return answer;
    };
  },
};

addEventListener("click", ({ target }) => {
  if (target.matches("[data-close]")) target.closest("dialog").close();
  if (!target.matches("[data-open]")) return;
  const [dialog, section] = [document.getElementById(target.dataset.open), target.closest("[data-team]")];
  const described = (row) => row && JSON.parse(row.dataset.meeting);
  const form = dialog.querySelector("form");
  const submit = dialogs[dialog.id](form, section.dataset.team, [...section.querySelectorAll("[data-meeting]")].map(described), described(target.closest("[data-meeting]")));
  form.onsubmit = async (event) => {
    event.preventDefault();
    const cancel = form.querySelector("[data-close]");
    cancel.disabled = true;
    if (await submit(event.submitter)) dialog.close();
    cancel.disabled = false;
    refresh();
  };
  dialog.showModal();
});
