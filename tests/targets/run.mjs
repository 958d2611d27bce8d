// node run.mjs MODULE: runs a WebAssembly program. A panic prints its message and traps, which fails this.
import fs from "node:fs";

const print = (start, length) => console.log(Buffer.from(instance.exports.memory.buffer, start, length).toString());
const { instance } = await WebAssembly.instantiate(fs.readFileSync(process.argv[2]), { host: { print } });
process.exit(instance.exports.main(0, 0));
