// Controls the video element. Times count from mgca's time zero, whatever the file's timestamps are.

const SPEEDS = [1, 2, 4, 0.5];
const PLAYS_ANYWHERE = ["h264", "vp8", "vp9", "av1", ""];

class Player {
  constructor(onTime) {
    const media = (this.media = $("video"));
    this.onTime = onTime;
    media.addEventListener("loadeddata", () => this.loaded());
    media.addEventListener("error", () => this.showError());
    media.addEventListener("timeupdate", () => this.tick());
    media.addEventListener("play", () => this.follow());
    media.addEventListener("seeking", () => {
      if (Math.abs(media.currentTime - this.offset - this.sought) > 0.25) this.until = Infinity;
    });
    $("#file").addEventListener("change", ({ target }) => {
      if (!target.files.length) return;
      this.video.copy = { name: target.files[0].name, url: URL.createObjectURL(target.files[0]) };
      target.value = "";
      this.show(this.video, this.time);
    });
  }

  show(video, time = 0) {
    if (this.video) this.recordPlayed();
    Object.assign(this, { video, time, until: Infinity, ready: false, waiting: false, offset: 0 });
    this.media.hidden = false;
    $("#unplayable").hidden = true;
    this.media.src = video.copy?.url ?? video.link;
  }

  // Where a file's timestamps do not begin at zero, some browsers count from its start, as mgca does.
  // Others show the timestamps themselves, and so open at a time above zero.
  loaded() {
    const { media, video } = this;
    if (!media.videoWidth) return this.showError();
    if (this.ready) return;
    if (media.currentTime > 0) this.offset = video.copy ? media.currentTime : Math.max(0, video.origin);
    this.ready = true;
    this.seek(this.time, this.until);
    if (this.waiting) this.start();
  }

  showError() {
    const { media, video } = this;
    const path = element("code", {}, video.link.slice("./".length).replace(/(%[0-9A-F]{2})+/g, decodePath));
    const wasFound = !media.error || /DEMUXER|DECODE/.test(media.error.message);
    const format = [video.codec.toUpperCase(), video.link.split(".").pop().toUpperCase()].filter(Boolean).join(" in ");
    let why = ["The video is not at ", path, ", as seen from this page, or its format does not play here. ",
      "Put it back there and reload, or choose it below."];
    if (video.copy) why = [`This browser cannot play ${video.copy.name} either.`];
    else if (wasFound || !PLAYS_ANYWHERE.includes(video.codec))
      why = ["This browser cannot play ", path, `, which is ${format}.`];
    $("#why").replaceChildren(...why);
    $("#conversion").textContent = video.conversion;
    $("#unplayable").hidden = false;
    media.pause();
    media.hidden = true;
    this.ready = false;
  }

  get now() {
    return this.ready ? clamp(this.media.currentTime - this.offset, 0, this.video.duration) : this.time;
  }

  get playing() {
    return this.ready && !this.media.paused;
  }

  // The element forgets what it has played when it loads another file, so those seconds are copied to `video.seen`.
  recordPlayed() {
    const { played } = this.media, seen = (this.video.seen ??= new Set());
    for (let n = 0; this.ready && n < played.length; n++)
      for (let second = Math.floor(played.start(n) - this.offset); second < played.end(n) - this.offset; second++)
        seen.add(second);
  }

  // Counts the video's seconds that have not been played since the page opened.
  get unplayed() {
    this.recordPlayed();
    const { duration, seen } = this.video;
    return Array.from({ length: Math.max(1, duration) }).filter((_, second) => !seen.has(second)).length;
  }

  seek(time, until = Infinity) {
    this.sought = this.time = clamp(time, 0, this.video.duration);
    this.until = until;
    if (this.ready) this.media.currentTime = this.time + this.offset;
    this.onTime(this.time);
  }

  // A failure to play is ignored here, because a broken video also raises an error event.
  start() {
    this.waiting = !this.ready;
    if (this.ready) this.media.play().catch(() => {});
  }

  pause() {
    this.waiting = false;
    this.media.pause();
  }

  play(from, until) {
    this.seek(from, until);
    this.start();
  }

  toggle() {
    if (this.playing) this.pause();
    else this.start();
  }

  faster() {
    const speed = SPEEDS[(SPEEDS.indexOf(this.media.playbackRate) + 1) % SPEEDS.length];
    this.media.playbackRate = this.media.defaultPlaybackRate = speed;
  }

  tick() {
    if (!this.ready) return;
    this.time = this.now;
    if (this.time >= this.until) {
      this.pause();
      this.seek(this.until);
    }
    this.onTime(this.time);
  }

  // Checks the time at every animation frame, because `timeupdate` fires too seldom to stop on a boundary.
  follow() {
    cancelAnimationFrame(this.frame);
    this.tick();
    if (this.playing) this.frame = requestAnimationFrame(() => this.follow());
  }
}

function decodePath(escaped) {
  try {
    return decodeURIComponent(escaped);
  } catch {
    return escaped;
  }
}
