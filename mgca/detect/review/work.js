// What the person has decided. It is written to the browser's storage at each step.
//
// An instance is {id, label, start, end, score, verdict}. An added one has a negative id and no score, and one
// that is still to review has no verdict. A video's `edits` hold the instances that differ from its detections.

const SHORTEST = 0.02; // seconds
const UNDO_STEPS = 500;

const inOrder = (a, b) => a.start - b.start || a.end - b.end || a.id - b.id;

class Work {
  constructor(data, onForgetful) {
    this.data = data;
    this.videos = data.videos;
    this.onForgetful = onForgetful;
    for (const video of this.videos) video.detections.sort(inOrder); // so that `merge` has little to sort at each step
    this.load();
  }

  load() {
    for (const video of this.videos) {
      const { edits = {}, finished = false } = this.read(video.key);
      Object.assign(video, { edits, finished });
      this.merge(video);
    }
    const { cut, steps = [], place = {}, unsaved = false } = this.read(this.data.key);
    Object.assign(this, { cut: cut?.[this.data.cut] ?? this.data.cut, steps, place, unsaved });
  }

  read(key) {
    try {
      return JSON.parse(localStorage.getItem(`mgca review 1 ${key}`)) ?? {};
    } catch {
      return {};
    }
  }

  write(key, value) {
    try {
      localStorage.setItem(`mgca review 1 ${key}`, JSON.stringify(value));
    } catch {
      this.forgetful = true;
      this.onForgetful();
    }
  }

  // The slider is kept under the page's own cut, so that a page written with another opens at that one.
  remember(changes = {}) {
    const { cut, steps, place, unsaved } = Object.assign(this, changes);
    this.write(this.data.key, { cut: { [this.data.cut]: cut }, steps, place, unsaved });
  }

  merge(video) {
    const untouched = video.detections.filter(one => !video.edits[one.id]);
    video.instances = [...untouched, ...Object.values(video.edits)].sort(inOrder);
  }

  shown(video) {
    return video.instances.filter(one => one.verdict === "accepted" || (one.score ?? 1) >= this.cut);
  }

  open(video) {
    return this.shown(video).filter(one => !one.verdict);
  }

  accepted(video) {
    return video.instances.filter(one => one.verdict === "accepted");
  }

  classes() {
    const typed = this.videos.flatMap(video => this.accepted(video).map(one => one.label));
    return [...new Set([...this.data.classes, ...typed.sort()])];
  }

  // A step is a video's state, and one instance's. Returns the step that takes it back.
  apply({ key, id, edit, finished }) {
    const video = this.videos.find(one => one.key === key);
    const back = { key, id, edit: video.edits[id], finished: video.finished };
    if (edit) video.edits[id] = edit;
    else delete video.edits[id];
    video.finished = finished;
    this.merge(video);
    this.write(key, { edits: video.edits, finished });
    return back;
  }

  record(step) {
    this.remember({ steps: [...this.steps, this.apply(step)].slice(-UNDO_STEPS), unsaved: true });
  }

  // To correct an instance is to accept it. One without an id is new. Returns it as stored.
  edit(video, instance, changes = {}) {
    const id = instance.id ?? video.instances.reduce((least, one) => Math.min(least, one.id), 0) - 1;
    const edit = { ...instance, id, verdict: "accepted", ...changes };
    edit.start = clamp(edit.start, 0, video.duration - SHORTEST);
    edit.end = clamp(edit.end, edit.start + SHORTEST, video.duration);
    if (JSON.stringify(edit) !== JSON.stringify(video.edits[id]))
      this.record({ key: video.key, id, edit, finished: video.finished });
    return edit;
  }

  finish(video, finished) {
    this.record({ key: video.key, finished });
  }

  // Returns the step that was taken back, if there was one.
  undo() {
    const step = this.steps.pop();
    if (step) {
      this.apply(step);
      this.remember({ unsaved: true });
    }
    return step;
  }
}
