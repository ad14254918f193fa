// Connects the page's parts, and defines its commands, their keys and its messages.

const NEW_INSTANCE_LENGTH = 2; // seconds
const NUDGE = 0.1; // seconds

const work = new Work(JSON.parse($("#data").textContent), () => ($("#storage-warning").hidden = false));
const player = new Player(now => timeline.time(now));
const timeline = new Timeline({
  seek(time, pause) {
    if (pause) player.pause();
    player.seek(time);
  },
  choose: instance => choose(instance, false),
  resize: correct,
  add: (label, bounds) => (label === null ? askAndAdd(bounds) : correct({ label, ...bounds })),
});
let video, chosen, lastLabel;

const showMessage = text => ($("#message").textContent = text);

function statusText(video) {
  const open = work.unreviewed(video).length, accepted = work.accepted(video).length;
  const unjudged = open ? `, without ${plural(open, "unreviewed detection")}` : "";
  if (video.finished) return `✓ finished: ${accepted ? plural(accepted, "instance") : "no action"}${unjudged}`;
  return open ? `${open.toLocaleString("en")} to review` : "to watch and finish";
}

function render() {
  const shown = work.shown(video), left = work.videos.filter(entry => !entry.finished).length;
  chosen = shown.find(instance => instance.id === chosen?.id);
  timeline.update(shown, chosen);
  for (const entry of work.videos) {
    entry.button.lastChild.textContent = statusText(entry);
    entry.button.className = entry.finished ? "finished" : "";
    entry.button.setAttribute("aria-current", entry === video);
  }
  $("#threshold").value = work.threshold;
  $("#count").textContent = `${work.threshold.toFixed(2)}: ${shown.length} of ${video.instances.length} shown`;
  $("#saving").textContent = left
    ? `${left} of ${plural(work.videos.length, "video")} not finished, and left out of the file`
    : `Every video is finished${work.unsaved ? "; not saved yet" : ""}`;
  $("#progress").textContent = statusText(video);
  $("#progress").className = video.finished ? "finished" : "";
  $("#finish span").textContent = video.finished ? "Reopen" : "Finish: nothing is missing";
  $("#finish").className = video.finished || work.unreviewed(video).length ? "" : "primary";
  $("#chosen").replaceChildren(...(chosen ? describe(chosen) : []));
  for (const id of ["accept", "reject", "relabel", "replay"]) $(`#${id}`).disabled = !chosen;
  $("#undo").disabled = !work.steps.length;
}

function describe({ label, start, end, score, verdict }) {
  const facts = [`${formatTime(start)} to ${formatTime(end)}`, score?.toFixed(2) ?? "added", verdict].filter(Boolean);
  return [element("b", {}, label), " ", element("small", {}, facts.join(" · "))];
}

function select(instance) {
  chosen = instance;
  work.remember({ place: { key: video.key, id: instance?.id } });
  render();
}

function choose(instance, play = true) {
  select(instance);
  if (!chosen) return;
  timeline.reveal(chosen);
  if (play) player.play(chosen.start, chosen.end);
  else player.seek(chosen.start, chosen.end);
}

function open(next, play = true, id = undefined) {
  if (next !== video) {
    video = next;
    timeline.show(video);
    timeline.update([], undefined);
    player.show(video);
    $("#name").textContent = video.name;
    $("#beyond").hidden = !video.beyondTop;
    $("#beyond").textContent = `--top kept ${plural(video.beyondTop, "detection")} of this video off the page. `
      + "Run mgca detect again without --top to review them too; your work is kept.";
    video.button.scrollIntoView({ block: "nearest" });
  }
  const requested = work.shown(video).find(instance => instance.id === id);
  choose(requested ?? (video.finished ? undefined : work.unreviewed(video)[0]), play);
  if (video.finished) showMessage("This video is finished. Corrections to it are saved too.");
  else if (work.unreviewed(video).length)
    showMessage("Accept or reject each detection. To correct one, drag its edges or relabel it.");
  else watchThrough(play);
}

function watchThrough(play = true) {
  showMessage("Now watch the whole video: add what was missed (N), then finish (F).");
  if (!play) return;
  video.watched = true;
  timeline.setView(0, Math.max(timeline.span, 60));
  player.play(0);
}

function judge(verdict) {
  if (!chosen) return;
  const judged = work.edit(video, chosen, { verdict }), left = video.finished ? [] : work.unreviewed(video);
  showMessage(`${verdict === "accepted" ? "Accepted" : "Rejected"} ${judged.label} at ${formatTime(judged.start)}.`);
  const wasTheLast = !chosen.verdict || (judged.id >= 0 && !video.watched);
  if (left.length) return choose(left.find(instance => inOrder(instance, judged) > 0) ?? left[0]);
  select(undefined);
  if (video.finished) return;
  if (wasTheLast) watchThrough();
  else player.play(player.now);
}

function correct(instance, changes) {
  if (!instance) return;
  select(work.edit(video, instance, changes));
  lastLabel = chosen.label;
  if (instance.id === undefined) showMessage("Added. Press I or O to move its start or end to the playhead.");
  else showMessage("Corrected and accepted. Press A to go on.");
}

function askAndAdd(bounds) {
  const classes = work.classes(), defaultLabel = lastLabel ?? chosen?.label ?? classes[0];
  player.pause();
  askLabel(`What happens at ${formatTime(bounds.start)}?`, classes, defaultLabel, label => {
    correct({ label, ...bounds });
    player.seek(chosen.start);
    timeline.reveal(chosen);
  });
}

function setEdge(edge, time) {
  if (edge === "start" ? time > chosen.end - MIN_LENGTH : time < chosen.start + MIN_LENGTH)
    return showMessage("The start must come before the end. Move the other edge first.");
  correct(chosen, { [edge]: time });
}

function nudge(edge, seconds) {
  if (!chosen) return;
  setEdge(edge, chosen[edge] + seconds);
  player.pause();
  player.seek(chosen[edge]);
}

function step(by) {
  const shown = work.shown(video), { now } = player;
  const near = by > 0 ? shown.find(instance => instance.start >= now) : shown.findLast(instance => instance.start < now);
  const next = chosen ? shown[shown.indexOf(chosen) + by] : near;
  if (next) choose(next);
}

function changeVideo(by) {
  const next = work.videos[work.videos.indexOf(video) + by];
  if (next) open(next);
}

function finish() {
  work.finish(video, true);
  const at = work.videos.indexOf(video);
  const next = [...work.videos.slice(at), ...work.videos.slice(0, at)].find(entry => !entry.finished);
  if (next) return open(next);
  player.pause();
  render();
  showMessage("Every video is finished. Save annotations.csv (S).");
}

const commands = {
  accept: () => judge("accepted"),
  reject: () => judge("rejected"),
  relabel: () => chosen && askLabel("Relabel as", work.classes(), chosen.label, label => correct(chosen, { label })),
  replay: () => chosen && choose(chosen),
  add: () => askAndAdd({ start: player.now, end: player.now + NEW_INSTANCE_LENGTH }),
  undo() {
    const step = work.undo();
    if (!step) return showMessage("There is nothing to undo.");
    player.pause();
    open(work.videos.find(entry => entry.key === step.key), false, step.id);
    showMessage("Undone.");
  },
  finish() {
    const left = work.unreviewed(video);
    if (video.finished) {
      work.finish(video, false);
      open(video, false);
      return showMessage("Reopened: it is left out of the file until you finish it again.");
    }
    if (left.length) {
      choose(left[0]);
      return showMessage(`Not finished: accept or reject ${plural(left.length, "more detection")} first.`);
    }
    const { unplayed } = player;
    const undecided = video.instances.filter(({ verdict, score }) => !verdict && score >= work.data.threshold);
    const hidden = video.beyondTop + undecided.length;
    if (!unplayed && !hidden) return finish();
    player.pause();
    $("#unseen").textContent = [
      unplayed && `${formatTime(unplayed, 0)} of it has not been played since this page opened.`,
      hidden && `The slider or --top hides ${plural(hidden, "detection")} that you have not reviewed.`,
    ].filter(Boolean).join(" ");
    $("#confirm").showModal();
  },
  save() {
    const finished = work.videos.filter(entry => entry.finished).length, left = work.videos.length - finished;
    if (!finished)
      return showMessage("Nothing was saved, as no video is finished. Review one to its end, then finish it (F).");
    download("annotations.csv", annotations(work));
    work.remember({ unsaved: false });
    render();
    const rest = left ? ` Left out ${plural(left, "unfinished video")}.` : "";
    showMessage(`Saved ${plural(finished, "video")} to your downloads. Put annotations.csv beside the videos/ folder.${rest}`);
  },
  faster: () => player.faster(),
  zoomIn: () => timeline.zoom(1 / 2),
  zoomOut: () => timeline.zoom(2),
  help: () => $("#keys").showModal(),
};

const singleKeys = {
  a: commands.accept, r: commands.reject, l: commands.relabel, p: commands.replay, n: commands.add,
  f: commands.finish, s: commands.save, x: commands.faster, "?": commands.help,
  i: () => chosen && setEdge("start", player.now),
  o: () => chosen && setEdge("end", player.now),
  " ": () => player.toggle(),
  0: () => timeline.setView(0, Infinity),
};
for (let number = 1; number <= 9; number++)
  singleKeys[number] = () => work.classes()[number - 1] && correct(chosen, { label: work.classes()[number - 1] });
const repeatingKeys = {
  z: commands.undo, "+": commands.zoomIn, "=": commands.zoomIn, "-": commands.zoomOut,
  "[": () => nudge("start", -NUDGE), "]": () => nudge("start", NUDGE),
  "{": () => nudge("end", -NUDGE), "}": () => nudge("end", NUDGE),
  arrowup: () => step(-1), arrowdown: () => step(1), pageup: () => changeVideo(-1), pagedown: () => changeVideo(1),
  arrowleft: ({ shiftKey }) => player.seek(player.now - (shiftKey ? NUDGE : 1)),
  arrowright: ({ shiftKey }) => player.seek(player.now + (shiftKey ? NUDGE : 1)),
};

function belongsToBrowser(event, key) {
  const { target, ctrlKey, metaKey, altKey, shiftKey } = event;
  if ($("dialog[open]")) return true;
  if (target.matches("#threshold") && /^(arrow|page)/.test(key)) return true;
  if (target.matches("button, #file") && !target.closest("dialog") && key === " ") return true;
  if (altKey) return !"[]{}".includes(key) || metaKey; // Many keyboards type brackets with AltGr or Option.
  return (ctrlKey || metaKey) && (shiftKey || !["z", "s"].includes(key));
}

addEventListener("keydown", event => {
  const key = event.key.toLowerCase(), command = singleKeys[key] ?? repeatingKeys[key];
  if (!command || belongsToBrowser(event, key)) return;
  event.preventDefault();
  event.stopPropagation();
  if (!timeline.drag && !(event.repeat && singleKeys[key])) command(event);
}, true);

// After a mouse click, remove the focus so that the keys act on the page again.
addEventListener("click", event => {
  if (event.detail && !$("dialog[open]")) document.activeElement.blur();
});
for (const button of document.querySelectorAll("[data-command]")) button.onclick = () => commands[button.id]();
$("#anyway").onclick = finish;
$("#threshold").addEventListener("input", ({ target }) => {
  work.remember({ threshold: +target.value });
  render();
});
player.media.addEventListener("ratechange", ({ target }) => ($("#faster span").textContent = `Speed ${target.playbackRate}×`));
addEventListener("storage", () => { // Another tab has edited the same videos.
  work.load();
  render();
});
addEventListener("beforeunload", event => {
  if (work.storageFailed && work.unsaved) event.preventDefault();
});

for (const entry of work.videos) {
  entry.button = element("button", { onclick: () => open(entry) }, element("span", {}, entry.name), element("small"));
  $("#videos").append(entry.button);
}
$("nav").hidden = work.videos.length === 1;
open(work.videos.find(entry => entry.key === work.place.key) ?? work.videos[0], false, work.place.id);
