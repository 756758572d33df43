// Sends small frames, shows the answers, and sends one full-size picture when told to.
const FRAME_SIDE = 640;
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
let targets = [];
let mode = "guiding"; // or "captured", or "adding"
let corners = [];

function show(instruction, sentence) {
  document.body.dataset.instruction = instruction;
  if ($("instruction").textContent !== sentence) $("instruction").textContent = sentence;
}

function draw(picture, seen, wanted) {
  $("drawing").setAttribute("viewBox", `-0.5 -0.5 ${picture.width} ${picture.height}`);
  $("seen").setAttribute("points", seen?.join(" ") ?? "");
  $("wanted").setAttribute("points", wanted?.join(" ") ?? "");
}

function setMode(next) {
  mode = next;
  still.hidden = $("adding").hidden = mode !== "adding";
  $("guiding").hidden = mode === "adding";
  $("again").hidden = mode !== "captured";
}

async function ask(path, query, body) {
  let response;
  try {
    response = await fetch(`${path}?${new URLSearchParams(query)}`, {
      method: body ? "POST" : "GET",
      headers: { "X-Planemark": "1" },
      body,
      signal: AbortSignal.timeout(path === "frame" ? 8000 : 60000),
    });
  } catch {
    throw new Error(LOST);
  }
  if (response.status === 403) throw new Error("This link is no longer valid. Scan the new code.");
  if (response.status === 400) throw new Error((await response.json()).error);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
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

async function loadTargets(chosen = $("target").value) {
  targets = await ask("targets", {});
  $("target").replaceChildren(...targets.map(({ name }) => new Option(name, name, false, name === chosen)));
  listViews($("view").value);
}

function listViews(chosen) {
  const captures = targets.find(({ name }) => name === $("target").value)?.captures ?? [];
  const options = captures.map(({ id, time }) => new Option(new Date(time).toLocaleString(), id, false, id === chosen));
  $("view").replaceChildren(new Option("Reference", ""), ...options.reverse());
}

async function step() {
  if (!targets.length) await loadTargets();
  if (!targets.length) {
    if (mode === "guiding") show("empty", "There is no target yet. Point the camera at one, and press New target.");
    return pause(500);
  }
  const query = { visitor, target: $("target").value, view: $("view").value };
  const answer = await ask("frame", query, jpeg(grab(small, FRAME_SIDE), 0.85));
  if (mode === "adding") return;
  draw(small, answer.corners, answer.wanted);
  if (mode === "captured") return show("captured", "Captured");
  show(answer.instruction, answer.sentence);
  if (answer.instruction === "capture") {
    const { stored } = await ask("capture", query, jpeg(grab(document.createElement("canvas")), 0.95));
    if (stored && mode === "guiding") setMode("captured");
    if (stored) await loadTargets();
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
    drawHandles();
  };
});

$("new").onclick = () => {
  grab(still);
  corners = [[1, 1], [3, 1], [3, 3], [1, 3]].map(([x, y]) => [(x * still.width) / 4, (y * still.height) / 4]);
  setMode("adding");
  show("adding", "Drag the four corners onto the target's. Green is its top-left.");
  $("note").textContent = "";
  drawHandles();
};

$("adding").onsubmit = async (event) => {
  event.preventDefault();
  const target = $("name").value.trim();
  try {
    const weaknesses = await ask("targets", { target, corners: corners.flat() }, jpeg(still, 0.95));
    $("note").textContent = weaknesses.length ? `A weak reference. ${weaknesses.join(". ")}.` : `Added ${target}.`;
    await loadTargets(target);
    setMode("guiding");
  } catch (error) {
    $("note").textContent = error.message;
  }
};

$("again").onclick = $("cancel").onclick = $("view").onchange = () => setMode("guiding");
$("target").onchange = () => {
  listViews();
  setMode("guiding");
};

async function run() {
  try {
    const video = { facingMode: "environment", width: { ideal: 8192 }, height: { ideal: 6144 } };
    camera.srcObject = await navigator.mediaDevices.getUserMedia({ video });
    await camera.play();
  } catch (error) {
    return show("no-camera", CAMERA_FAULTS[error.name] ?? `The camera cannot be opened: ${error.message}`);
  }
  $("new").disabled = false;
  // One request for each new picture at most: the same one twice would look like a still camera.
  let isFresh = true;
  const onPicture = () => {
    isFresh = true;
    camera.requestVideoFrameCallback(onPicture);
  };
  onPicture();
  while (camera.srcObject.active) {
    if (mode === "adding" || !isFresh) {
      await pause(4);
      continue;
    }
    isFresh = false;
    await step().catch((error) => {
      if (mode === "adding") return;
      draw(small, null, null);
      show("fault", error.message);
      return pause(1000);
    });
  }
  show("no-camera", "The camera has stopped. Load the page again.");
}

run();
