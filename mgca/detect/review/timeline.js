// Draws a track for each class, and handles dragging and zooming. The view starts at `from` and lasts `span` seconds.

const TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
const MIN_SPAN = 2; // seconds in view
const MIN_DRAG = 4; // A press that moves this many pixels is a drag.

class Timeline {
  // `on` holds seek(time), choose(instance), resize(instance, bounds) and add(label, bounds).
  constructor(on) {
    Object.assign(this, { on, root: $("#timeline"), playheads: [], now: 0 });
    this.root.addEventListener("pointerdown", event => this.press(event));
    this.root.addEventListener("pointermove", event => this.move(event));
    this.root.addEventListener("pointerup", () => this.release(true));
    this.root.addEventListener("pointercancel", () => this.release(false));
    this.root.addEventListener("wheel", event => this.wheel(event), { passive: false });
    addEventListener("resize", () => this.update(this.instances, this.chosen));
  }

  show(video) {
    Object.assign(this, { duration: video.duration, from: 0, span: video.duration, drag: null });
  }

  update(instances, chosen) {
    Object.assign(this, { instances, chosen });
    this.drawOverview();
    this.draw();
  }

  // Groups the instances in view by label, and spreads each group over lanes so that none overlap.
  tracks() {
    const labels = [...new Set(this.instances.map(instance => instance.label))].sort();
    const tracks = new Map(labels.map(label => [label, [[]]]));
    for (const instance of this.instances) {
      if (instance.end < this.from || instance.start > this.from + this.span) continue;
      const lanes = tracks.get(instance.label), free = lanes.find(lane => (lane.at(-1)?.end ?? 0) <= instance.start);
      if (free) free.push(instance);
      else lanes.push([instance]);
    }
    return tracks;
  }

  setView(from, span = this.span) {
    this.span = Math.min(this.duration, Math.max(MIN_SPAN, span));
    this.from = clamp(from, 0, this.duration - this.span);
    this.draw();
  }

  zoom(factor, around = clamp(this.now, this.from, this.from + this.span)) {
    const span = Math.min(this.duration, Math.max(MIN_SPAN, this.span * factor));
    this.setView(around - ((around - this.from) * span) / this.span, span);
  }

  // Bring an instance into view, wide enough to drag its edges.
  reveal({ start, end }) {
    const length = end - start;
    let span = Math.max(this.span, 1.2 * length);
    if (length < span / 50) span = Math.max(10, 20 * length);
    if (span !== this.span || start < this.from || end > this.from + span) this.setView(start - (span - length) / 3, span);
    $(".mark.chosen")?.scrollIntoView({ block: "nearest" });
  }

  // The view follows a playhead that leaves it, but not one that the user has scrolled away from.
  time(now) {
    const inView = time => this.from <= time && time <= this.from + this.span;
    const left = inView(this.now) && !inView(now);
    this.now = now;
    if (left && !this.drag) this.setView(now - this.span / 10);
    $("#clock").textContent = formatTime(now);
    for (const line of this.playheads) line.style.left = this.place(now);
  }

  place(time) {
    return `${(100 * (time - this.from)) / this.span}%`;
  }

  timeAt({ clientX }, over = $("#axis"), from = this.from, span = this.span) {
    const box = over.getBoundingClientRect();
    return clamp(from + (span * (clientX - box.left)) / box.width, 0, this.duration);
  }

  mark(instance, lane, pixels) {
    const { start, end } = this.drag?.instance === instance && this.drag.bounds ? this.drag.bounds : instance;
    const from = Math.max(start, this.from), to = Math.min(end, this.from + this.span);
    if (from > to) return [];
    const mark = element("div", {
      className: `mark ${instance.verdict ?? ""} ${instance.id === this.chosen?.id ? "chosen" : ""}`,
      title: `${instance.label ?? ""}, ${formatTime(start)} to ${formatTime(end)}`,
      instance,
    });
    const share = (to - from) / this.span;
    mark.style.cssText = `left: ${this.place(from)}; width: ${100 * share}%; --lane: ${lane}`;
    const tick = instance.verdict === "accepted" ? "✓ " : "";
    if (share * pixels > 44) mark.append(tick + (instance.score?.toFixed(2) ?? "added"));
    if (share * pixels > 12)
      for (const edge of [from === start && "start", to === end && "end"].filter(Boolean))
        mark.appendChild(element("i")).dataset.edge = edge;
    return [mark];
  }

  draw() {
    const pixels = $("#axis").clientWidth, { drag } = this;
    // A mark that ends in the same pixel as the previous mark is skipped, so a lane has at most a mark per pixel.
    const pixel = instance => Math.floor((instance.end * pixels) / this.span);
    const isVisible = (instance, index, lane) => !index || instance.id === this.chosen?.id || pixel(instance) > pixel(lane[index - 1]);
    this.playheads = [];
    const lines = [...this.tracks(), [null, [[]]]].map(([label, lanes]) => {
      const track = element("div", { className: "track", label });
      track.style.setProperty("--lanes", lanes.length);
      lanes.forEach((instances, lane) => instances.filter(isVisible).forEach(instance => track.append(...this.mark(instance, lane, pixels))));
      if (drag?.bounds && !drag.instance && drag.label === label)
        track.append(...this.mark({ ...drag.bounds, id: null, label, verdict: "accepted" }, 0, pixels));
      const playhead = track.appendChild(element("b", { className: "playhead" }));
      playhead.style.left = this.place(this.now);
      this.playheads.push(playhead);
      const name = element("span", { title: label ?? "" }, label ?? "drag to add");
      return element("div", { className: label === null ? "line spare" : "line" }, name, track);
    });
    $("#tracks").replaceChildren(...lines);

    const step = TICKS.find(seconds => (seconds * pixels) / this.span > 70) ?? TICKS.at(-1), ticks = [];
    for (let n = Math.ceil(this.from / step); n * step < this.from + this.span * (1 - 45 / pixels); n++) {
      ticks.push(element("span", {}, formatTime(n * step, step < 1 ? 1 : 0)));
      ticks.at(-1).style.left = this.place(n * step);
    }
    $("#axis").replaceChildren(...ticks);
    const percent = seconds => `${(100 * seconds) / this.duration}%`;
    Object.assign($("#overview i").style, { left: percent(this.from), width: percent(this.span) });
  }

  drawOverview() {
    const canvas = $("#overview canvas"), context = canvas.getContext("2d"), style = getComputedStyle(canvas);
    const scale = (canvas.width = canvas.clientWidth) / this.duration;
    for (const [verdict, colour] of [["accepted", "--good"], [undefined, "--open"]]) {
      context.fillStyle = style.getPropertyValue(colour);
      for (const instance of this.instances.filter(instance => instance.verdict === verdict))
        context.fillRect(instance.start * scale, 0, Math.max(1, (instance.end - instance.start) * scale), 1);
    }
  }

  press(event) {
    const { target } = event, area = target.closest(".track, #axis, #overview");
    if (event.button || !area) return;
    const instance = target.closest(".mark")?.instance, { edge } = target.dataset;
    this.drag = { area: area.id, label: area.label, instance, edge, x: event.clientX, time: this.timeAt(event) };
    this.root.setPointerCapture(event.pointerId);
    if (area.id) this.move(event);
  }

  move(event) {
    const { drag } = this, time = this.timeAt(event);
    if (!drag) return;
    if (drag.area === "axis") return this.on.seek(time);
    if (drag.area === "overview") {
      const there = this.timeAt(event, $("#overview"), 0, this.duration);
      this.setView(there - this.span / 2);
      return this.on.seek(there);
    }
    if ((!drag.bounds && Math.abs(event.clientX - drag.x) < MIN_DRAG) || (drag.instance && !drag.edge)) return;
    if (drag.edge) {
      const { start, end } = drag.instance, moved = drag.instance[drag.edge] + time - drag.time;
      drag.bounds = drag.edge === "start"
        ? { start: clamp(moved, 0, end - MIN_LENGTH), end }
        : { start, end: clamp(moved, start + MIN_LENGTH, this.duration) };
    } else drag.bounds = { start: Math.min(time, drag.time), end: Math.max(time, drag.time) };
    this.on.seek(drag.bounds[drag.edge] ?? time, true);
    this.draw();
  }

  release(commit) {
    const { drag } = this;
    this.drag = null;
    if (!drag || drag.area) return;
    if (drag.bounds) this.draw();
    if (!commit) return;
    if (drag.instance && drag.bounds) this.on.resize(drag.instance, drag.bounds);
    else if (drag.instance) this.on.choose(drag.instance);
    else if (drag.bounds) this.on.add(drag.label, drag.bounds);
    else this.on.seek(drag.time);
  }

  wheel(event) {
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) this.zoom(2 ** clamp(event.deltaY / 150, -1, 1), this.timeAt(event));
    else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY))
      this.setView(this.from + (this.span * sideways) / $("#axis").clientWidth);
    else return;
    event.preventDefault();
  }
}
