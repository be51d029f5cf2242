// Runs a program that was linked with wasm.c, in Node.js.
import { readFileSync } from "node:fs";

const env = {
  counter: () => Number(BigInt.asIntN(32, process.hrtime.bigint())),
  print(address) {
    const bytes = new Uint8Array(instance.exports.memory.buffer, address);
    process.stdout.write(bytes.slice(0, bytes.indexOf(0)));
  },
};
const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]), { env });
process.exitCode = instance.exports.run();
