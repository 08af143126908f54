import { cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';

export const quantile = (values, share) =>
  values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(share * values.length))];

export const median = (values) => quantile(values, 0.5);

const busyMs = () => cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys, 0);

/** Lets receipts and housekeeping finish, so that one side's work is not charged to the next. */
export async function untilQuiet() {
  for (let looks = 0; looks < 10; looks++) {
    const before = busyMs();
    await sleep(1200);
    if (busyMs() - before < 200) return;
  }
  console.error('The machine stays busy, which will blur these figures.');
}

/** The sides take turns, each round in the other order. Each gives figures by name, and this their medians. */
export async function alternate(rounds, sides) {
  const turns = Object.entries(sides).map(([name, run]) => ({ name, run, results: [] }));
  for (let round = 1; round <= rounds; round++) {
    for (const { name, run, results } of round % 2 ? turns : turns.toReversed()) {
      await untilQuiet();
      results.push(await run());
      const figures = Object.entries(results.at(-1)).map(([key, value]) => `${key} ${value.toFixed(2)}`);
      console.error(`round ${round}, ${name}: ${figures.join(', ')}`);
    }
  }
  const mediansOf = (results) =>
    Object.fromEntries(Object.keys(results[0]).map((key) => [key, median(results.map((one) => one[key]))]));
  return Object.fromEntries(turns.map(({ name, results }) => [name, mediansOf(results)]));
}

/** `sample` gives one time. The gap keeps each from finding the last one's work still under way. */
export async function timesOf(count, sample, gapMs = 10) {
  const times = [];
  for (let n = 0; n < count; n++) {
    times.push(await sample(n));
    await sleep(gapMs);
  }
  return { p50: quantile(times, 0.5), p99: quantile(times, 0.99) };
}
