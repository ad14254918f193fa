// Exports the finished videos as a dataset's annotations.csv.

// A space keeps a spreadsheet from running a name as a formula, and mgca's reader strips it again.
const cell = text => `"${text.replace(/^(?=[=+@-])/, " ").replaceAll('"', '""')}"`;

function annotations(work) {
  const videos = work.videos.filter(video => video.finished);
  videos.sort((a, b) => a.savedAs.localeCompare(b.savedAs, "en", { numeric: true }));
  const rows = videos.flatMap(video => {
    const lines = work.accepted(video).map(({ label, start, end }) => `${cell(label)},${start.toFixed(3)},${end.toFixed(3)}`);
    return (lines.length ? [...new Set(lines)] : [",,"]).map(rest => `${cell(video.savedAs)},${rest}\n`);
  });
  return `\ufeffvideo,label,start,end\n${rows.join("")}`; // The byte order mark tells Excel that this is UTF-8.
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
