// Turns strokes into the 8 by 8 images of the data, and calls the module to classify them and to train.

const $ = (selector) => document.querySelector(selector);
const say = (text) => ($("#status").textContent = text);
addEventListener("unhandledrejection", ({ reason }) => say(String(reason)));

async function fetched(path) {
  const response = await fetch(path);
  if (!response.ok) throw new Error(`${path} cannot be fetched: ${response.status}`);
  return response;
}

const { exports: net } = (await WebAssembly.instantiate(await (await fetched("sketch_web.wasm")).arrayBuffer())).instance;
let session = net.open(true);
let strokes = [];
let isTraining = false;

// Each row has 64 levels and then a digit. Only training needs them.
let rows;
async function examples() {
  if (!rows) {
    const body = (await fetched("../../data/digits.csv.gz")).body.pipeThrough(new DecompressionStream("gzip"));
    rows = (await new Response(body).text()).trim().split("\n").map((line) => line.split(",").map(Number));
  }
  return rows;
}

function paint(context, width, place = (point) => point) {
  Object.assign(context, { lineWidth: width, lineCap: "round", lineJoin: "round" });
  context.clearRect(0, 0, context.canvas.width, context.canvas.height);
  context.beginPath();
  for (const stroke of strokes) {
    context.moveTo(...place(stroke[0]));
    stroke.forEach((point) => context.lineTo(...place(point)));
  }
  context.stroke();
}

// The data's digits fill the height of 32 by 32 pixels, which are then counted in blocks of 4 by 4.
function levels() {
  const [xs, ys] = [0, 1].map((axis) => strokes.flat().map((point) => point[axis]));
  const [[x, width], [y, height]] = [xs, ys].map((all) => {
    const [low, high] = [Math.min(...all), Math.max(...all)];
    return [(low + high) / 2, Math.max(high - low, 1)];
  });
  const down = 27 / Math.max(width / 2, height);
  const across = Math.min(down, 17 / width);
  const context = new OffscreenCanvas(32, 32).getContext("2d");
  paint(context, 5.5, (point) => [17 + (point[0] - x) * across, 16 + (point[1] - y) * down]);
  const [{ data }, sums] = [context.getImageData(0, 0, 32, 32), Array(64).fill(0)];
  for (let pixel = 0; pixel < 32 * 32; pixel++) sums[(pixel >> 7) * 8 + ((pixel & 31) >> 2)] += data[4 * pixel + 3] / 255;
  return sums.map(Math.round);
}

// The module's memory may grow and move, so no view of it is kept.
function put(position, row) {
  new Uint8Array(net.memory.buffer, net.images(session) + 64 * position, 64).set(row.slice(0, 64));
  new Uint32Array(net.memory.buffer, net.labels(session))[position] = row[64];
}

function show() {
  paint($("canvas").getContext("2d"), 16);
  let chances = Array(10).fill(0);
  if (strokes.length > 0) {
    put(0, levels());
    const start = net.classify(session);
    chances = [...new Float32Array(net.memory.buffer, start, 10)];
  }
  document.querySelectorAll("progress").forEach((bar, digit) => (bar.value = chances[digit]));
  $("#guess").value = strokes.length > 0 ? chances.indexOf(Math.max(...chances)) : "nothing yet";
}

// A `taught` row shares each batch with the data, so that the other digits are not forgotten.
async function train(steps, rate, taught) {
  if (isTraining) return;
  isTraining = true;
  try {
    say("Training…");
    const data = await examples();
    if (taught) {
      data.push(taught);
    } else {
      net.close(session);
      session = net.open(false);
    }
    let loss;
    for (let step = 1; step <= steps; step++) {
      for (let position = 0; position < net.batch_size(); position++) {
        put(position, taught && position < 4 ? taught : data[Math.floor(Math.random() * data.length)]);
      }
      loss = net.train(session, rate * (1 - (step - 1) / steps));
      if (step % 20 === 0) {
        say(`Step ${step} of ${steps}: the loss is ${loss.toFixed(3)}`);
        show();
        await new Promise((resolve) => setTimeout(resolve));
      }
    }
    say(`Trained for ${steps} steps. The loss is ${loss.toFixed(3)}`);
  } finally {
    isTraining = false;
  }
}

for (let digit = 0; digit < 10; digit++) {
  const button = Object.assign(document.createElement("button"), { textContent: digit });
  button.onclick = () => strokes.length > 0 && train(40, 2e-3, [...levels(), digit]);
  $("#digits").append(button, Object.assign(document.createElement("progress"), { value: 0 }));
}
$("canvas").onpointerdown = ({ target, pointerId, offsetX, offsetY }) => {
  target.setPointerCapture(pointerId);
  strokes.push([[offsetX, offsetY]]);
  show();
};
$("canvas").onpointermove = ({ target, pointerId, offsetX, offsetY }) => {
  if (!target.hasPointerCapture(pointerId) || strokes.length === 0) return;
  strokes.at(-1).push([offsetX, offsetY]);
  show();
};
$("#clear").onclick = () => {
  strokes = [];
  show();
};
$("#scratch").onclick = () => train(600, 5e-3);
say("Ready. Everything runs in this page.");
