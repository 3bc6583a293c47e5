// Hot code that is deoptimised, regular expressions, and WebAssembly with traps. The last line is
// how many single-precision additions the WebAssembly has done.
const rounds = Number(process.argv[2]);

// add(times: i32): f32 adds 1 so many times, and load(address: i32): f32 reads its one page.
const section = (id, ...bytes) => [id, bytes.length, ...bytes];
const sized = (...bytes) => [bytes.length, ...bytes];
const wasm = new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array([
  0, 0x61, 0x73, 0x6d, 1, 0, 0, 0,
  ...section(1, 1, 0x60, 1, 0x7f, 1, 0x7d),
  ...section(3, 2, 0, 0),
  ...section(5, 1, 0, 1),
  ...section(7, 2, ...sized(...Buffer.from("add")), 0, 0, ...sized(...Buffer.from("load")), 0, 1),
  ...section(10, 2,
    ...sized(1, 1, 0x7d, 0x03, 0x40, //                     local sum; loop
      0x20, 1, 0x43, 0, 0, 0x80, 0x3f, 0x92, 0x21, 1, //    sum += 1
      0x20, 0, 0x41, 1, 0x6b, 0x22, 0, 0x0d, 0, 0x0b, //    while (--times)
      0x20, 1, 0x0b),
    ...sized(0, 0x20, 0, 0x2a, 2, 0, 0x0b)),
]))).exports;

function thrown(attempt) {
  try {
    return attempt();
  } catch (error) {
    return error.message;
  }
}

const dive = depth => dive(depth + 1) + 1;
let additions = 0;
for (let round = 0; round < rounds; round++) {
  const total = new Function("items", `let sum = ${round};
    for (const item of items) sum = (sum + item.x) | 0;
    return sum;`);
  const items = Array.from({length: 1000}, (_, x) => ({x}));
  let sum = 0;
  for (let i = 0; i < 2000; i++) {
    if (i % 500 === 499)
      items[i % 1000] = {["other" + i]: 0, x: i === 1999 ? "7" : i};
    sum ^= total(items) + i;
  }
  for (let i = 0; i < 50; i++)
    additions += wasm.add(100000);
  const pattern = new RegExp(`[a-d]+\\d{${round % 3 + 1}}`, "g");
  console.log(sum, "ab12 cd345 ".repeat(2000).match(pattern).length,
    thrown(() => wasm.load(1 << 20)), thrown(() => dive(0)));
}
console.log(String(additions));
