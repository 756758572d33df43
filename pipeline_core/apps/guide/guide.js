// Sends small frames, shows the answers, and sends one full-size picture when told to.
const FRAME_SIDE = 640;
const LIST_EVERY_MS = 2000;
const NOTE_MS = 8000;
const CAMERA_FAULTS = {
  NotAllowedError: "The camera was denied. Allow it in the browser's site settings, and load the page again.",
  NotFoundError: "This device has no camera.",
  NotReadableError: "The camera is in use. Close the other program, and load the page again.",
};
const LOST = "The connection to Planemark is lost. Is it still running? Trying again.";


const $ = (id) => document.getElementById(id);
const [camera, still, handles] = [$("camera"), $("still"), [...$("handles").children]];
const small = document.createElement("canvas");
const visitor = String(Math.random());
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
// The choice is kept in the address, so that a reload finds it.
let { target = "", view = "" } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
let names = [];
// What the user last asked for: its mode is "guiding", "captured" or "adding".
// An answer that comes after it has been replaced is not shown.
let task = { mode: "guiding" };
// A picture that is sent until it has an answer. The server stores it only once.
let upload = null;
let corners = [];
let noteTimer;

class Lost extends Error {}

function show(instruction, sentence) {
  document.body.dataset.instruction = instruction;
  if ($("instruction").textContent !== sentence) $("instruction").textContent = sentence;
}

function note(text) {
  $("note").textContent = text;
  clearTimeout(noteTimer);
  noteTimer = setTimeout(() => ($("note").textContent = ""), NOTE_MS + 40 * text.length);
}

function draw(picture, seen, wanted) {
  $("drawing").setAttribute("viewBox", `-0.5 -0.5 ${picture.width} ${picture.height}`);
  $("seen").setAttribute("points", seen?.join(" ") ?? "");
  $("wanted").setAttribute("points", wanted?.join(" ") ?? "");
}

function begin(mode, more = {}) {
  task = { mode, ...more };
  still.hidden = $("adding").hidden = mode !== "adding";
  $("guiding").hidden = $("choices").hidden = mode === "adding";
  $("taken").hidden = $("retake").hidden = $("again").hidden = mode !== "captured";
  $("anyway").hidden = true;
  note("");
  draw(small, null, null);
  if (mode === "guiding") show("search", "");
}

function choose(nextTarget, nextView) {
  [target, view] = [nextTarget, nextView];
  history.replaceState(null, "", `#${new URLSearchParams({ target, view })}`);
  if (task.mode !== "adding") begin("guiding");
}

async function ask(path, query, body) {
  let response, text;
  try {
    response = await fetch(`${path}?${new URLSearchParams(query)}`, {
      method: body ? "POST" : "GET",
      headers: { "X-Planemark": "1" },
      body,
      signal: AbortSignal.timeout(path === "frame" ? 15000 : 90000),
    });
    text = await response.text();
  } catch {
    throw new Lost(LOST);
  }
  if (response.ok) return JSON.parse(text);
  if (response.status === 400) throw new Error(JSON.parse(text).error);
  if (response.status === 403) throw new Error("This link is no longer valid. Scan the new code.");
  throw new Error(response.status === 413 ? text : "Planemark has failed. Its terminal says why.");
}

function grab(canvas, side = Infinity) {
  const scale = Math.min(1, side / Math.max(camera.videoWidth, camera.videoHeight));
  const [width, height] = [camera.videoWidth, camera.videoHeight].map((n) => Math.round(n * scale));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.getContext("2d", { willReadFrequently: true }).drawImage(camera, 0, 0, width, height);
  return canvas;
}

// Not toBlob, which waits for the browser to be idle and may take a second.
function jpeg(canvas, quality) {
  const bytes = atob(canvas.toDataURL("image/jpeg", quality).split(",")[1]);
  const array = new Uint8Array(bytes.length);
  for (let i = 0; i < bytes.length; i++) array[i] = bytes.charCodeAt(i);
  return array;
}

// The camera's own still, if the browser offers one that is larger than the stream.
async function fullPicture() {
  try {
    const shutter = new ImageCapture(camera.srcObject.getVideoTracks()[0]);
    const { imageWidth, imageHeight } = await shutter.getPhotoCapabilities();
    if (imageWidth.max * imageHeight.max > camera.videoWidth * camera.videoHeight) {
      const photo = await shutter.takePhoto({ imageWidth: imageWidth.max, imageHeight: imageHeight.max });
      if (photo.type === "image/jpeg") return photo;
    }
  } catch {
    // Many browsers have no stills, and some cameras refuse one.
  }
  return new Blob([jpeg(grab(document.createElement("canvas")), 0.95)], { type: "image/jpeg" });
}

// An open list would close if it were filled again with the same.
function fill(id, entries, chosen) {
  const listed = JSON.stringify([entries, chosen]);
  if ($(id).listed !== listed) $(id).replaceChildren(...entries.map(([value, text]) => new Option(text, value, false, value === chosen)));
  $(id).listed = listed;
  $(`${id}-name`).textContent = $(id).selectedOptions[0]?.text ?? "";
}

async function loadTargets() {
  const asked = target;
  const list = await ask("targets", { target });
  if (asked !== target) return;
  names = list.names;
  if (names.length && !names.includes(target)) {
    choose(names[0], "");
    return loadTargets();
  }
  if (view && !list.captures.some(({ id }) => id === view)) choose(target, "");
  const captures = list.captures.map(({ id, time, forced }) => [id, new Date(time).toLocaleString() + (forced ? " (captured anyway)" : "")]);
  fill("target", names.map((name) => [name, name]), target);
  fill("view", [["", "Reference"], ...captures.reverse()], view);
  $("faults").textContent = list.faults.join(" ");
}

// A lost server is reported by the next frame.
const refresh = () => loadTargets().catch(() => {});

async function send() {
  const { own, query, picture } = upload;
  let answer;
  try {
    answer = await ask("capture", query, picture);
  } catch (error) {
    if (error instanceof Lost) throw error;
    answer = { error: error.message };
  }
  upload = null;
  if (answer.error) note(own === task ? answer.error : `${query.target}: ${answer.error}`);
  if (!answer.stored) return answer.error && pause(1000);
  if (own === task) {
    const sentence = answer.forced ? `Captured anyway, and marked: ${answer.forced}` : "Captured";
    begin("captured", { stored: answer.stored, sentence });
    show("captured", sentence);
    URL.revokeObjectURL($("thumbnail").src);
    $("taken").href = $("thumbnail").src = URL.createObjectURL(picture);
  } else {
    note(`The picture of ${query.target} was stored.`);
  }
  await refresh();
}

async function step() {
  if (upload) return send();
  if (!names.includes(target)) await loadTargets();
  const [own, query] = [task, { visitor, target, view }];
  if (own.mode === "adding") return;
  if (!names.includes(target)) {
    show("empty", "There is no target yet. Point the camera at one, and press New target.");
    return pause(500);
  }
  const answer = await ask("frame", query, jpeg(grab(small, FRAME_SIDE), 0.85));
  if (own !== task) return;
  draw(small, answer.corners, answer.wanted);
  if (own.mode === "captured") return show("captured", own.sentence);
  show(answer.instruction, answer.sentence);
  // Once it is offered it stays, or it would slip from under the finger.
  if (answer.corners && !["hold", "capture"].includes(answer.instruction)) $("anyway").hidden = false;
  if (answer.instruction === "capture" || own.isForced) {
    Object.assign(query, { anyway: own.isForced ? "1" : "", replaces: own.replaces ?? "" });
    own.isForced = false;
    upload = { own, query, picture: await fullPicture() };
    return send();
  }
}

function drawHandles() {
  draw(still, corners, null);
  const radius = Math.max(still.width / still.clientWidth, still.height / still.clientHeight) * 22;
  handles.forEach((handle, i) => {
    for (const [key, value] of Object.entries({ cx: corners[i][0], cy: corners[i][1], r: radius })) {
      handle.setAttribute(key, value);
    }
  });
}

handles.forEach((handle, i) => {
  handle.onpointerdown = (event) => handle.setPointerCapture(event.pointerId);
  handle.onpointermove = (event) => {
    if (!handle.hasPointerCapture(event.pointerId)) return;
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform($("drawing").getScreenCTM().inverse());
    corners[i] = [Math.min(Math.max(x, 0), still.width - 1), Math.min(Math.max(y, 0), still.height - 1)];
    note("");
    drawHandles();
  };
});

$("new").onclick = () => {
  grab(still);
  corners = [[1, 1], [3, 1], [3, 3], [1, 3]].map(([x, y]) => [(x * still.width) / 4, (y * still.height) / 4]);
  begin("adding");
  show("adding", "Drag the four corners onto the target's. Green is its top-left.");
  $("name").value = "";
  drawHandles();
};

$("adding").onsubmit = async (event) => {
  event.preventDefault();
  if ($("save").disabled) return;
  const [own, name] = [task, $("name").value.trim().normalize()];
  $("save").disabled = true;
  try {
    const weaknesses = await ask("targets", { target: name, corners: corners.flat() }, jpeg(still, 0.95));
    if (own === task) {
      begin("guiding");
      choose(name, "");
    }
    note(weaknesses.length ? `A weak reference. ${weaknesses.join(". ")}.` : `Added ${name}.`);
    await refresh();
  } catch (error) {
    if (own === task) note(error instanceof Lost ? "Planemark did not answer. Press Save again." : error.message);
  }
  $("save").disabled = false;
};

$("name").oninput = () => note("");
$("again").onclick = $("cancel").onclick = () => begin("guiding");
$("retake").onclick = () => begin("guiding", { replaces: task.stored });
$("anyway").onclick = () => (task.isForced = true);
$("target").onchange = $("view").onchange = (event) => {
  choose($("target").value, event.target === $("view") ? $("view").value : "");
  refresh();
};
addEventListener("resize", () => task.mode === "adding" && drawHandles());

async function keepListed() {
  await refresh();
  setTimeout(keepListed, LIST_EVERY_MS);
}

async function run() {
  try {
    const video = { facingMode: "environment", width: { ideal: 8192 }, height: { ideal: 6144 } };
    camera.srcObject = await navigator.mediaDevices.getUserMedia({ video });
    await camera.play();
  } catch (error) {
    return show("no-camera", CAMERA_FAULTS[error.name] ?? `The camera cannot be opened: ${error.message}`);
  }
  $("new").disabled = false;
  keepListed();
  // One request for each new picture at most: the same one twice would look like a still camera.
  let isFresh = true;
  const onPicture = () => {
    isFresh = true;
    camera.requestVideoFrameCallback(onPicture);
  };
  onPicture();
  while (camera.srcObject.active) {
    if (!upload && (task.mode === "adding" || !isFresh)) {
      await pause(4);
      continue;
    }
    isFresh = false;
    await step().catch((error) => {
      if (task.mode === "adding") return pause(1000);
      draw(small, null, null);
      show("fault", error.message);
      return pause(1000);
    });
  }
  show("no-camera", "The camera has stopped. Load the page again.");
}

run();
