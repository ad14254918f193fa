// Holds the user's decisions, and writes each to the browser's storage.
//
// An instance is {id, label, start, end, score, verdict}. An added one has a negative id and no score, and one
// that is still to review has no verdict. A video's `edits` hold the instances that differ from its detections.

const MIN_LENGTH = 0.02; // seconds
const UNDO_STEPS = 500;

const inOrder = (a, b) => a.start - b.start || a.end - b.end || a.id - b.id;

class Work {
  constructor(data, onStorageFailure) {
    this.data = data;
    this.videos = data.videos;
    this.onStorageFailure = onStorageFailure;
    for (const video of this.videos) video.detections.sort(inOrder); // This keeps the sort in `merge` fast.
    this.load();
  }

  load() {
    for (const video of this.videos) {
      const { edits = {}, finished = false } = this.read(video.key);
      Object.assign(video, { edits, finished });
      this.merge(video);
    }
    const { cut, steps = [], place = {}, unsaved = false } = this.read(this.data.key);
    Object.assign(this, { threshold: cut?.[this.data.threshold] ?? this.data.threshold, steps, place, unsaved });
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
      this.storageFailed = true;
      this.onStorageFailure();
    }
  }

  // The slider's value is stored under the page's initial threshold, so a page with another one ignores it.
  remember(changes = {}) {
    const { threshold, steps, place, unsaved } = Object.assign(this, changes);
    this.write(this.data.key, { cut: { [this.data.threshold]: threshold }, steps, place, unsaved });
  }

  merge(video) {
    const untouched = video.detections.filter(instance => !video.edits[instance.id]);
    video.instances = [...untouched, ...Object.values(video.edits)].sort(inOrder);
  }

  shown(video) {
    return video.instances.filter(instance => instance.verdict === "accepted" || (instance.score ?? 1) >= this.threshold);
  }

  unreviewed(video) {
    return this.shown(video).filter(instance => !instance.verdict);
  }

  accepted(video) {
    return video.instances.filter(instance => instance.verdict === "accepted");
  }

  classes() {
    const typed = this.videos.flatMap(video => this.accepted(video).map(instance => instance.label));
    return [...new Set([...this.data.classes, ...typed.sort()])];
  }

  // A step sets one instance, and whether its video is finished. Returns the step that undoes it.
  apply({ key, id, edit, finished }) {
    const video = this.videos.find(video => video.key === key);
    const inverse = { key, id, edit: video.edits[id], finished: video.finished };
    if (edit) video.edits[id] = edit;
    else delete video.edits[id];
    video.finished = finished;
    this.merge(video);
    this.write(key, { edits: video.edits, finished });
    return inverse;
  }

  record(step) {
    this.remember({ steps: [...this.steps, this.apply(step)].slice(-UNDO_STEPS), unsaved: true });
  }

  // Correcting an instance also accepts it. An instance without an id is new. Returns it as stored.
  edit(video, instance, changes = {}) {
    const id = instance.id ?? video.instances.reduce((lowest, other) => Math.min(lowest, other.id), 0) - 1;
    const edit = { ...instance, id, verdict: "accepted", ...changes };
    edit.start = clamp(edit.start, 0, video.duration - MIN_LENGTH);
    edit.end = clamp(edit.end, edit.start + MIN_LENGTH, video.duration);
    if (JSON.stringify(edit) !== JSON.stringify(video.edits[id]))
      this.record({ key: video.key, id, edit, finished: video.finished });
    return edit;
  }

  finish(video, finished) {
    this.record({ key: video.key, finished });
  }

  // Undoes the last step and returns it, if there is instance.
  undo() {
    const step = this.steps.pop();
    if (step) {
      this.apply(step);
      this.remember({ unsaved: true });
    }
    return step;
  }
}
