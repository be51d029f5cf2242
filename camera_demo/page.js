// The demo's page. The server holds all state; this shows it, and sends the viewer's changes.

const $ = (selector, within = document) => within.querySelector(selector);
const COLOURS = ["#46e696", "#ffbe46", "#6ebeff", "#ff8cdc"];
const STATUSES = {
  compiling: "Compiling",
  paused: "Paused",
  waiting: "Waiting for the source",
  still: "Still image",
  playing: "Playing",
  live: "Live",
};
const REFUSED = "Open the whole address that the demo printed, with its token";
const STOPPED = "The demo has stopped";
const KEYS = ["[", "]", "ArrowLeft", "ArrowRight", "-", "+", "=", " ", "q"];
const POLL_MS = 250;
const CLOSE_PX = 12; // on the screen: a press that moves less is a click, and a click this near a corner is on it

let size = [1, 1]; // of a frame, in pixels
let state = null;
let draft = null; // the shape being drawn

const sleep = (ms) => new Promise((resume) => setTimeout(resume, ms));
const percent = (share) => `${100 * share}%`;

function element(tag, text = "", style = {}) {
  const made = document.createElement(tag);
  made.textContent = text;
  for (const [name, value] of Object.entries(style)) made.style.setProperty(name, value);
  return made;
}

// Text that has not changed is left alone, so that a selection in it stays and a screen reader does not repeat it.
function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

// Runs `rebuild` only when `key` has changed, so that buttons keep their focus.
function whenChanged(target, key, rebuild) {
  const text = JSON.stringify(key);
  if (target.dataset.key !== text) target.replaceChildren(...rebuild());
  target.dataset.key = text;
}

// ---- The server ----

// The token is read each time, so pasting the whole address into a refused tab works without a reload.
async function ask(path, options = {}) {
  const response = await fetch(path, { ...options, headers: { "X-Token": location.hash.slice(1) } });
  if (response.status === 403) throw new Error(REFUSED);
  return response;
}

let sending = Promise.resolve();

// Controls go one at a time, so that they arrive in order. Resolves to the server's complaint, if it has one.
function send(control) {
  sending = sending.then(async () => {
    const complaint = await (await ask("control", { method: "POST", body: JSON.stringify(control) })).text();
    await refresh();
    return complaint;
  }).catch(() => STOPPED);
  return sending;
}

let refreshes = 0;

async function refresh() {
  const number = ++refreshes;
  try {
    const fresh = await (await ask("state")).json();
    if (number === refreshes) showState((state = fresh));
  } catch (error) {
    $("aside").inert = true;
    setText($("#status"), error.message === REFUSED ? REFUSED : STOPPED);
    $("#status").classList.remove("running");
    $("#pause").hidden = $("#quit").hidden = true;
  }
}

async function keepRefreshing() {
  for (;;) {
    await refresh();
    await sleep($("aside").inert ? 4 * POLL_MS : POLL_MS);
  }
}

async function keepPlaying() {
  const canvas = $("canvas");
  for (;;) {
    try {
      const response = await ask(`frame?after=${canvas.dataset.frame}`);
      if (response.status === 204) continue;
      const parts = await response.formData();
      showFrame(await createImageBitmap(parts.get("picture")), JSON.parse(parts.get("state")));
      canvas.dataset.frame = response.headers.get("X-Frame");
    } catch {
      await sleep(4 * POLL_MS);
    }
  }
}

// ---- The picture ----

function showFrame(picture, frame) {
  const canvas = $("canvas");
  if (canvas.width !== picture.width || canvas.height !== picture.height) {
    Object.assign(canvas, { width: picture.width, height: picture.height });
  }
  canvas.getContext("2d").drawImage(picture, 0, 0);
  canvas.dataset.number = frame.number;
  picture.close();
  size = frame.size;
  $("#stage").style.setProperty("--aspect", size[0] / size[1]);
  $("#drawing").setAttribute("viewBox", `0 0 ${size[0]} ${size[1]}`);
  $("#boxes").replaceChildren(...frame.boxes.map(({ place: [x, y, width, height], caption, colour }) => {
    const box = element("div", "", {
      left: percent(x / size[0]),
      top: percent(y / size[1]),
      width: percent(width / size[0]),
      height: percent(height / size[1]),
      "--colour": COLOURS[colour % COLOURS.length],
    });
    box.classList.toggle("high", y < 0.06 * size[1]); // captions stay within the picture
    box.classList.toggle("far", x > 0.75 * size[0]);
    box.append(element("span", caption));
    return box;
  }));
}

function tag(text, [x, y], [shiftX, shiftY]) {
  const within = (share) => percent(Math.min(Math.max(share, 0), 1));
  const translate = `${percent(shiftX)} ${percent(shiftY)}`;
  return element("span", text, { left: within(x / size[0]), top: within(y / size[1]), translate });
}

// A line shows each count on the side that was reached. A zone shows who is inside.
function tagsOf({ name, points, counts }) {
  const [[x1, y1], [x2, y2]] = points;
  const nameTag = (text) => tag(text, points[0], [-x1 / size[0], -y1 / size[1]]);
  if (points.length > 2) return [nameTag(`${name}: ${counts.inside ?? 0} inside`)];
  const longer = Math.max(Math.abs(x2 - x1), Math.abs(y2 - y1));
  const sideTag = (side, sign) => tag(`${side} ${counts[side] ?? 0}`, [(x1 + x2) / 2, (y1 + y2) / 2], [
    -0.5 - (0.65 * sign * (y2 - y1)) / longer,
    -0.5 + (0.75 * sign * (x2 - x1)) / longer,
  ]);
  return [nameTag(name), sideTag("left", -1), sideTag("right", 1)];
}

// ---- Figures and controls ----

function showFigures(figures) {
  $("#figures").hidden = !figures;
  if (!figures) return;
  setText($("#median"), figures.median);
  setText($("#tail"), figures.tail);
  $("#graph").toggleAttribute("hidden", figures.graph.length < 2);
  $("#graph polyline").setAttribute("points", figures.graph.join(" "));
  whenChanged($("#parts"), figures.parts, () => figures.parts.map((part) => {
    const row = element("tr", "", { "--share": percent(part.share), "--bar": part.own ? "var(--soft)" : "var(--green)" });
    row.append(...[part.name, part.frame, part.region].map((text) => element("td", text)));
    return row;
  }));
  whenChanged($("#facts"), figures.facts, () =>
    figures.facts.flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
}

function newChannel({ label, front }, channel) {
  const section = $("#channel").content.firstElementChild.cloneNode(true);
  const moveBy = (step) => () => send({ channel, position: state.channels[channel].position + step });
  $("h2", section).textContent = label;
  $("input", section).oninput = (event) => send({ channel, threshold: event.target.valueAsNumber });
  $(".front", section).hidden = front.length < 2;
  $(".faster", section).onclick = moveBy(-1);
  $(".surer", section).onclick = moveBy(1);
  $("polyline", section).setAttribute("points", front.map((member) => member.place).join(" "));
  $(".dots", section).append(...front.map(({ text, place: [x, y] }, position) => {
    const dot = element("button", "", { left: percent(x), top: percent(y) });
    return Object.assign(dot, { title: text, ariaLabel: text, onclick: () => send({ channel, position }) });
  }));
  return section;
}

function showChannel(section, { threshold, threshold_text, front, position, budget }) {
  if (!$("input", section).matches(":active")) $("input", section).value = threshold;
  setText($(".threshold", section), threshold_text);
  if (front.length < 2) return;
  setText($(".member", section), front[position].text + (budget ? `, to hold ${budget}` : ""));
  $(".faster", section).ariaDisabled = position === 0;
  $(".surer", section).ariaDisabled = position === front.length - 1;
  [...$(".dots", section).children].forEach((dot, index) => (dot.ariaPressed = index === position));
}

function showShapes(shapes) {
  whenChanged($("#shapes"), shapes.map((shape) => shape.name), () => shapes.map(({ name }) => {
    const row = Object.assign(element("li"), { className: "row" });
    const remove = Object.assign(element("button", "Remove"), { ariaLabel: `Remove ${name}` });
    remove.onclick = () => send({ remove: name });
    row.append(element("b", name), element("span"), remove);
    return row;
  }));
  shapes.forEach(({ counts }, index) => {
    const text = Object.entries(counts).map((pair) => pair.join(" ")).join(", ");
    setText($("span", $("#shapes").children[index]), text);
  });
  $("#outlines").replaceChildren(...shapes.map(({ points }) => {
    const outline = document.createElementNS($("#drawing").namespaceURI, points.length > 2 ? "polygon" : "polyline");
    outline.setAttribute("points", points.join(" "));
    return outline;
  }));
  $("#tags").replaceChildren(...shapes.flatMap(tagsOf));
}

function showState({ status, paused, source, lap, figures, channels, can_count, shapes, command, concealed }) {
  $("main").hidden = $("#quit").hidden = $("aside").inert = false;
  setText($("#source"), source + (lap ? `, lap ${lap + 1}` : ""));
  setText($("#status"), STATUSES[status]);
  $("#status").classList.toggle("running", ["playing", "live", "still"].includes(status));
  $("#pause").hidden = status === "still";
  setText($("#pause"), paused ? "Resume" : "Pause");
  showFigures(figures);
  whenChanged($("#channels"), channels.map(({ label, front }) => [label, front]), () => channels.map(newChannel));
  channels.forEach((channel, index) => showChannel($("#channels").children[index], channel));
  $("#counting").hidden = !can_count || !$("canvas").dataset.frame;
  showShapes(shapes);
  $("#matching").hidden = !shapes.length;
  $("#concealed").hidden = !concealed;
  setText($("#command"), command);
}

// ---- Drawing lines and zones ----

function setDraft(next, hint = "") {
  draft = next;
  $("#stage").classList.toggle("drawing", Boolean(draft));
  $("#line").hidden = $("#zone").hidden = Boolean(draft);
  $("#cancel").hidden = !draft;
  $("#finish").hidden = !(draft?.points.length > 2);
  $("#draft").setAttribute("points", draft ? [...draft.points, ...draft.points.slice(-1)].join(" ") : "");
  setText($("#hint"), draft?.hint ?? hint);
}

async function finishDraft() {
  const { kind, points } = draft;
  let number = 1;
  while (state.shapes.some((shape) => shape.name === `${kind}${number}`)) number++;
  setDraft(null);
  const complaint = await send({ add: { name: $("#name").value.trim() || `${kind}${number}`, points } });
  if (!complaint) $("#name").value = "";
  setText($("#hint"), complaint);
}

function pointOf(event) {
  const { left, top, width, height } = $("#stage").getBoundingClientRect();
  const within = (share) => Math.min(Math.max(share, 0), 1);
  return [
    Math.round(size[0] * within((event.clientX - left) / width)),
    Math.round(size[1] * within((event.clientY - top) / height)),
  ];
}

function addCorner(point) {
  const near = (other) => other && Math.hypot(point[0] - other[0], point[1] - other[1]) < (CLOSE_PX * size[0]) / $("#stage").clientWidth;
  if (draft.points.length > 2 && near(draft.points[0])) return finishDraft();
  if (!near(draft.points.at(-1))) setDraft({ ...draft, points: [...draft.points, point] });
  if (draft.kind === "line" && draft.points.length === 2) finishDraft();
}

// A corner is added both where the pointer goes down and where it comes up, so clicks and drags both work.
$("#stage").onpointerdown = (event) => {
  if (!draft) return;
  $("#stage").setPointerCapture(event.pointerId);
  addCorner(pointOf(event));
};
$("#stage").onpointerup = (event) => draft?.points.length && addCorner(pointOf(event));
$("#stage").onpointermove = (event) => draft && $("#draft").setAttribute("points", [...draft.points, pointOf(event)].join(" "));
$("#stage").ondblclick = () => draft?.points.length > 2 && finishDraft();
$("#line").onclick = () => setDraft({ kind: "line", points: [], hint: "Drag on the video, or click its two ends. Feet cross it." });
$("#zone").onclick = () => setDraft({ kind: "zone", points: [], hint: "Click each corner on the video, then the first again." });
$("#finish").onclick = finishDraft;
$("#cancel").onclick = () => setDraft(null);

// The clipboard's own interface exists only on loopback and HTTPS; a selection can be copied anywhere.
$("#copy").onclick = () => {
  getSelection().selectAllChildren($("#command"));
  setText($("#hint"), document.execCommand("copy") ? "Copied." : "Copy the selected text.");
};

// ---- Keys ----

$("#pause").onclick = () => send({ key: " " });
$("#quit").onclick = () => send({ key: "q" });
onhashchange = refresh;
onkeydown = (event) => {
  const { key, target } = event;
  if (key === "Escape") return setDraft(null);
  if (event.ctrlKey || event.metaKey || event.altKey || !KEYS.includes(key) || target.id === "name") return;
  // A focused control has its own use for these.
  if ((key === " " && target.matches("button")) || (key.startsWith("Arrow") && target.matches("input"))) return;
  event.preventDefault();
  if (!(event.repeat && key === " ")) send({ key });
};

keepRefreshing();
keepPlaying();
