// The commands, their keys, and what the page says.

const ADDED = 2; // seconds that a new instance lasts at first
const NUDGE = 0.1; // seconds

const work = new Work(JSON.parse($("#data").textContent), () => ($("#forgetful").hidden = false));
const player = new Player(now => timeline.time(now));
const timeline = new Timeline({
  seek(time, still) {
    if (still) player.pause();
    player.seek(time);
  },
  choose: instance => choose(instance, false),
  resize: correct,
  add: (label, bounds) => (label === null ? addAsked(bounds) : correct({ label, ...bounds })),
});
let video, chosen, lastLabel;

const say = text => ($("#message").textContent = text);

function standing(one) {
  const open = work.open(one).length, accepted = work.accepted(one).length;
  const unjudged = open ? `, without ${counted(open, "unreviewed detection")}` : "";
  if (one.finished) return `✓ finished: ${accepted ? counted(accepted, "instance") : "no action"}${unjudged}`;
  return open ? `${open.toLocaleString("en")} to review` : "to watch and finish";
}

function render() {
  const shown = work.shown(video), left = work.videos.filter(one => !one.finished).length;
  chosen = shown.find(one => one.id === chosen?.id);
  timeline.update(shown, chosen);
  for (const one of work.videos) {
    one.button.lastChild.textContent = standing(one);
    one.button.className = one.finished ? "finished" : "";
    one.button.setAttribute("aria-current", one === video);
  }
  $("#cut").value = work.cut;
  $("#count").textContent = `${work.cut.toFixed(2)}: ${shown.length} of ${video.instances.length} shown`;
  $("#saving").textContent = left
    ? `${left} of ${counted(work.videos.length, "video")} not finished, and left out of the file`
    : `Every video is finished${work.unsaved ? "; not saved yet" : ""}`;
  $("#progress").textContent = standing(video);
  $("#progress").className = video.finished ? "finished" : "";
  $("#finish span").textContent = video.finished ? "Reopen" : "Finish: nothing is missing";
  $("#finish").className = video.finished || work.open(video).length ? "" : "primary";
  $("#chosen").replaceChildren(...(chosen ? described(chosen) : []));
  for (const id of ["accept", "reject", "relabel", "replay"]) $(`#${id}`).disabled = !chosen;
  $("#undo").disabled = !work.steps.length;
}

function described({ label, start, end, score, verdict }) {
  const facts = [`${clock(start)} to ${clock(end)}`, score?.toFixed(2) ?? "added", verdict].filter(Boolean);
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
    $("#beyond").textContent = `--top kept ${counted(video.beyondTop, "detection")} of this video off the page. `
      + "Run mgca detect again without --top to review them too; your work is kept.";
    video.button.scrollIntoView({ block: "nearest" });
  }
  choose(work.shown(video).find(one => one.id === id) ?? (video.finished ? undefined : work.open(video)[0]), play);
  if (video.finished) say("This video is finished. Corrections to it are saved too.");
  else if (work.open(video).length) say("Accept or reject each detection. To correct one, drag its edges or relabel it.");
  else watchThrough(play);
}

function watchThrough(play = true) {
  say("Now watch the whole video: add what was missed (N), then finish (F).");
  if (!play) return;
  video.watched = true;
  timeline.look(0, Math.max(timeline.span, 60));
  player.play(0);
}

function judge(verdict) {
  if (!chosen) return;
  const judged = work.edit(video, chosen, { verdict }), left = video.finished ? [] : work.open(video);
  say(`${verdict === "accepted" ? "Accepted" : "Rejected"} ${judged.label} at ${clock(judged.start)}.`);
  const wasTheLast = !chosen.verdict || (judged.id >= 0 && !video.watched);
  if (left.length) return choose(left.find(one => inOrder(one, judged) > 0) ?? left[0]);
  select(undefined);
  if (video.finished) return;
  if (wasTheLast) watchThrough();
  else player.play(player.now);
}

function correct(instance, changes) {
  if (!instance) return;
  select(work.edit(video, instance, changes));
  lastLabel = chosen.label;
  if (instance.id === undefined) say("Added. I and O put its start and end at the playhead.");
  else say("Corrected, and so accepted. A goes on.");
}

function addAsked(bounds) {
  const classes = work.classes(), usual = lastLabel ?? chosen?.label ?? classes[0];
  player.pause();
  askLabel(`What happens at ${clock(bounds.start)}?`, classes, usual, label => {
    correct({ label, ...bounds });
    player.seek(chosen.start);
    timeline.reveal(chosen);
  });
}

function setEdge(edge, time) {
  if (edge === "start" ? time > chosen.end - SHORTEST : time < chosen.start + SHORTEST)
    return say("The start must come before the end. Move the other edge first.");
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
  const near = by > 0 ? shown.find(one => one.start >= now) : shown.findLast(one => one.start < now);
  const next = chosen ? shown[shown.indexOf(chosen) + by] : near;
  if (next) choose(next);
}

function turn(by) {
  const next = work.videos[work.videos.indexOf(video) + by];
  if (next) open(next);
}

function finish() {
  work.finish(video, true);
  const at = work.videos.indexOf(video);
  const next = [...work.videos.slice(at), ...work.videos.slice(0, at)].find(one => !one.finished);
  if (next) return open(next);
  player.pause();
  render();
  say("Every video is finished. Save annotations.csv (S).");
}

const commands = {
  accept: () => judge("accepted"),
  reject: () => judge("rejected"),
  relabel: () => chosen && askLabel("Relabel as", work.classes(), chosen.label, label => correct(chosen, { label })),
  replay: () => chosen && choose(chosen),
  add: () => addAsked({ start: player.now, end: player.now + ADDED }),
  undo() {
    const step = work.undo();
    if (!step) return say("There is nothing to undo.");
    player.pause();
    open(work.videos.find(one => one.key === step.key), false, step.id);
    say("Undone.");
  },
  finish() {
    const left = work.open(video);
    if (video.finished) {
      work.finish(video, false);
      open(video, false);
      return say("Reopened: it is left out of the file until you finish it again.");
    }
    if (left.length) {
      choose(left[0]);
      return say(`Not finished: accept or reject ${counted(left.length, "more detection")} first.`);
    }
    const { unplayed } = player;
    const hidden = video.beyondTop + video.instances.filter(one => !one.verdict && one.score >= work.data.cut).length;
    if (!unplayed && !hidden) return finish();
    player.pause();
    $("#unseen").textContent = [
      unplayed && `${clock(unplayed, 0)} of it has not been played since this page opened.`,
      hidden && `The slider or --top hides ${counted(hidden, "detection")} that you have not reviewed.`,
    ].filter(Boolean).join(" ");
    $("#sure").showModal();
  },
  save() {
    const finished = work.videos.filter(one => one.finished).length, left = work.videos.length - finished;
    if (!finished) return say("Nothing was saved, as no video is finished. Review one to its end, then finish it (F).");
    download("annotations.csv", annotations(work));
    work.remember({ unsaved: false });
    render();
    const rest = left ? ` Left out, as not finished: ${counted(left, "video")}.` : "";
    say(`Saved ${counted(finished, "video")} to your downloads. Put annotations.csv beside the videos/ folder.${rest}`);
  },
  faster: () => player.faster(),
  zoomIn: () => timeline.zoom(1 / 2),
  zoomOut: () => timeline.zoom(2),
  help: () => $("#keys").showModal(),
};

const once = {
  a: commands.accept, r: commands.reject, l: commands.relabel, p: commands.replay, n: commands.add,
  f: commands.finish, s: commands.save, x: commands.faster, "?": commands.help,
  i: () => chosen && setEdge("start", player.now),
  o: () => chosen && setEdge("end", player.now),
  " ": () => player.toggle(),
  0: () => timeline.look(0, Infinity),
};
for (let number = 1; number <= 9; number++)
  once[number] = () => work.classes()[number - 1] && correct(chosen, { label: work.classes()[number - 1] });
const repeating = {
  z: commands.undo, "+": commands.zoomIn, "=": commands.zoomIn, "-": commands.zoomOut,
  "[": () => nudge("start", -NUDGE), "]": () => nudge("start", NUDGE),
  "{": () => nudge("end", -NUDGE), "}": () => nudge("end", NUDGE),
  arrowup: () => step(-1), arrowdown: () => step(1), pageup: () => turn(-1), pagedown: () => turn(1),
  arrowleft: ({ shiftKey }) => player.seek(player.now - (shiftKey ? NUDGE : 1)),
  arrowright: ({ shiftKey }) => player.seek(player.now + (shiftKey ? NUDGE : 1)),
};

function isTheBrowsers(event, key) {
  const { target, ctrlKey, metaKey, altKey, shiftKey } = event;
  if ($("dialog[open]")) return true;
  if (target.matches("#cut") && /^(arrow|page)/.test(key)) return true;
  if (target.matches("button, #file") && !target.closest("dialog") && key === " ") return true;
  if (altKey) return !"[]{}".includes(key) || metaKey; // many keyboards reach these by AltGr or Option
  return (ctrlKey || metaKey) && (shiftKey || !["z", "s"].includes(key));
}

addEventListener("keydown", event => {
  const key = event.key.toLowerCase(), command = once[key] ?? repeating[key];
  if (!command || isTheBrowsers(event, key)) return;
  event.preventDefault();
  event.stopPropagation();
  if (!timeline.drag && !(event.repeat && once[key])) command(event);
}, true);

// What the mouse has pressed gives the keys back to the page.
addEventListener("click", event => {
  if (event.detail && !$("dialog[open]")) document.activeElement.blur();
});
for (const button of document.querySelectorAll("[data-command]")) button.onclick = () => commands[button.id]();
$("#anyway").onclick = finish;
$("#cut").addEventListener("input", ({ target }) => {
  work.remember({ cut: +target.value });
  render();
});
player.media.addEventListener("ratechange", ({ target }) => ($("#faster span").textContent = `Speed ${target.playbackRate}×`));
addEventListener("storage", () => { // the same videos, in another tab
  work.load();
  render();
});
addEventListener("beforeunload", event => {
  if (work.forgetful && work.unsaved) event.preventDefault();
});

for (const one of work.videos) {
  one.button = element("button", { onclick: () => open(one) }, element("span", {}, one.name), element("small"));
  $("#videos").append(one.button);
}
$("nav").hidden = work.videos.length === 1;
open(work.videos.find(one => one.key === work.place.key) ?? work.videos[0], false, work.place.id);
