// Warms three loops up, and prints the least milliseconds of each. They are those of Loops.java.
const ROUNDS = 20;
const numbers = new Int32Array(1000);

/** @returns {number} */
function arithmetic() {
  let sum = 0;
  for (let i = 0; i < 5000; i++) {
    for (let j = 0; j < numbers.length; j++) {
      numbers[j] = Math.imul(numbers[j], 31) + i;
      sum += (numbers[j] & 0xffff) % 7;
    }
  }
  return sum;
}

/** @type {(n: number) => number} */
const fibonacci = n => n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);

/** @returns {number} */
function objects() {
  const counts = new Map();
  for (let i = 0; i < 200000; i++) {
    const key = String(i % 5000);
    counts.set(key, (counts.get(key) || 0) + 1);
  }
  return counts.size;
}

const kept = [];
for (const loop of [arithmetic, () => fibonacci(30), objects]) {
  let least = Infinity;
  for (let round = 0; round < ROUNDS; round++) {
    const start = process.hrtime.bigint();
    kept.push(loop());
    least = Math.min(least, Number(process.hrtime.bigint() - start));
  }
  console.log(least / 1e6);
}
