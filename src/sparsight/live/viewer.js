const element = (id) => document.getElementById(id);
const brief = (value) => (Number.isFinite(value) ? String(Number(value.toPrecision(3))) : "n/a");
let paused = false;
let shown = null;
let mark = null;

function draw(id, title, record, height, width, tint) {
  const values = new Float32Array(record, record.byteLength - 4 * height * width);
  const sorted = values.filter((_, index) => index % 7 === 0).sort();
  const [low, high] = [id === "std" ? 0 : sorted[0], sorted[Math.floor(0.998 * sorted.length)]];
  const picture = new ImageData(width, height);
  values.forEach((value, index) => {
    const level = (255 * (value - low)) / (high - low || 1);
    for (let channel = 0; channel < 3; channel++) picture.data[4 * index + channel] = level * tint[channel];
    picture.data[4 * index + 3] = 255;
  });
  const canvas = element(id).querySelector("canvas");
  [canvas.width, canvas.height] = [width, height];
  canvas.getContext("2d").putImageData(picture, 0, 0);
  element(id).querySelector("figcaption").textContent = `${title}, from ${brief(low)} to ${brief(high)}`;
}

async function refresh() {
  const response = await fetch(`frame?after=${shown?.number ?? -1}`);
  if (response.status !== 200) return;
  const bytes = await response.arrayBuffer();
  if (paused) return;
  const fact = (name) => Number(response.headers.get(`x-${name}`));
  const [height, width] = response.headers.get("x-shape").split(",").map(Number);
  shown = { number: fact("number"), record: bytes.slice(0, fact("size")) };
  draw("image", "image", shown.record, height, width, [1, 1, 1]);
  element("std").hidden = bytes.byteLength === fact("size");
  if (!element("std").hidden) draw("std", "error map", bytes.slice(fact("size")), height, width, [1.5, 0.9, 0.4]);
  if (mark === null || fact("clock") - mark.clock > 0.5) {
    if (mark) element("rate").textContent = brief((fact("count") - mark.count) / (fact("clock") - mark.clock));
    mark = { count: fact("count"), clock: fact("clock") };
  }
  element("number").textContent = shown.number;
  element("chi2").textContent = brief(fact("chi2"));
  element("status").textContent = fact("plausible") ? "" : "The instrument's model does not explain this frame.";
  element("save").disabled = false;
}

async function follow() {
  let wait = 40;
  try {
    if (!paused && !document.hidden) await refresh();
  } catch {
    element("status").textContent = "The stream has ended.";
    wait = 1000;
  }
  setTimeout(follow, wait);
}

element("pause").onclick = () => {
  paused = !paused;
  element("pause").textContent = paused ? "Resume" : "Pause";
  element("status").textContent = paused ? "This view is paused. The stream goes on." : "";
};
element("save").onclick = () => {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([shown.record]));
  link.download = `frame-${shown.number}.npy`;
  link.click();
  URL.revokeObjectURL(link.href);
};
follow();
