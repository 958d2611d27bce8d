// node time.mjs MODULE MODELS: times our module beside onnxruntime-web, each on one thread, in turns.
import assert from "node:assert";
import fs from "node:fs";
import { createRequire } from "node:module";

// Unlike `import`, this looks in `NODE_PATH`.
const ort = createRequire(import.meta.url)("onnxruntime-web");
ort.env.wasm.numThreads = 1;
const [module, models] = process.argv.slice(2);
const { exports: ours } = (await WebAssembly.instantiate(fs.readFileSync(module))).instance;

function copied(array) {
  const start = ours.allocate(array.byteLength);
  new Uint8Array(ours.memory.buffer).set(new Uint8Array(array.buffer, array.byteOffset, array.byteLength), start);
  return start;
}

async function median(call) {
  const times = [];
  for (const end = performance.now() + 1000; performance.now() < end; ) {
    const start = performance.now();
    await call();
    times.push(performance.now() - start);
  }
  return times.sort((one, other) => one - other)[times.length >> 1];
}

const pixels = Float32Array.from({ length: 28 * 28 }, (_, position) => Math.sin(position));
const ids = Float32Array.from({ length: 128 }, (_, position) => 1000 + 37 * position);
const tokens = (value) => new ort.Tensor("int64", BigInt64Array.from(ids, (id) => BigInt(value ?? id)), [1, ids.length]);
const WORKLOADS = [
  ["cnn", pixels, [new ort.Tensor("float32", pixels, [1, 1, 28, 28])]],
  ["minilm", ids, [tokens(), tokens(1), tokens(0)]],
];

for (const [name, input, tensors] of WORKLOADS) {
  const file = fs.readFileSync(`${models}/${name}.onnx`);
  const [runner, start] = [ours.open(name === "cnn", copied(file), file.length), copied(input)];
  const session = await ort.InferenceSession.create(file);
  const feeds = Object.fromEntries(session.inputNames.map((key, position) => [key, tensors[position]]));
  const calls = [() => ours.run(runner, start, input.length), () => session.run(feeds)];

  const wanted = Object.values(await calls[1]())[0].data;
  const found = new Float32Array(ours.memory.buffer, calls[0](), wanted.length);
  assert(wanted.every((value, position) => Math.abs(value - found[position]) < 1e-4), `${name} has other results`);

  // The first turn also lets the engine optimise both.
  const best = [Infinity, Infinity];
  for (let turn = 0; turn < 4; turn++) {
    for (const side of [0, 1]) best[side] = Math.min(best[side], await median(calls[side]));
  }
  console.log(`${name}: ours ${best[0].toPrecision(3)} ms, onnxruntime-web ${best[1].toPrecision(3)} ms, ${(best[1] / best[0]).toFixed(2)}x`);
}
