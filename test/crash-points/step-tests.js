// The test that each layout gets. STEPS_ALL crashes at every step, and STEPS_SEED repeats a sample.
import { createHash, randomInt } from 'node:crypto';
import { expect, test } from 'vitest';
import { Course } from './course.js';
import { crashAt, describe, discover, FIRST_ROUND, IN_HOME } from './sweep.js';
import { checkOrder, idsIn } from './write-order.js';

const IS_EXHAUSTIVE = Boolean(process.env.STEPS_ALL);
const SEED = process.env.STEPS_SEED ?? randomInt(2 ** 31);
const SAMPLE_SIZE = 2;

/** Some by the seed, and those on both sides of each first step that fits `always`. */
function sampleOf(points, always) {
  const rank = (point) =>
    createHash('sha256')
      .update(`${SEED} ${describe(point)}`)
      .digest()
      .readUInt32BE();
  const drawn = points.toSorted((one, other) => rank(one) - rank(other)).slice(0, SAMPLE_SIZE);
  const fits = (point) => point?.nth === 1 && always?.test(point.name);
  return points.filter((point, index) => drawn.includes(point) || fits(point) || fits(points[index - 1]));
}

function breachesIn(course, steps) {
  return checkOrder(steps, { ...course.agents, ids: idsIn(course.sender.trace.steps()) });
}

/** Shows both that the rules can be broken, and that a message pays for no sync which they do not ask for. */
function expectEachSyncToBeMissed(course, relay, usual) {
  const syncs = usual.filter(
    ({ op, isSynced, names }) => (op === 'fsync' || isSynced) && !IN_HOME.test(names[0]),
  );
  const kindOf = ({ names }) => names.join(', ');
  const without = (kind) =>
    relay.trace.steps().flatMap((step) => {
      if (!syncs.includes(step) || kindOf(step) !== kind) return step;
      return step.isSynced ? { ...step, isSynced: false } : [];
    });
  const kinds = [...new Set(syncs.map(kindOf))];
  expect(kinds).not.toEqual([]);
  expect.soft(kinds.filter((kind) => breachesIn(course, without(kind)).length === 0)).toEqual([]);
  return kinds.length;
}

/** With every recovery so far: what a crash left unsynced is still at a power cut's mercy. */
function expectWritesInOrder(course) {
  for (const { trace } of course.relays) expect.soft(breachesIn(course, trace.steps())).toEqual([]);
}

async function sweep({ course, newCourse }, side, { first, always }) {
  const { points, usual } = await discover(course, course[side], first);
  expect(points.length).toBeGreaterThan(SAMPLE_SIZE);
  expectWritesInOrder(course);
  // On one host, the sync of `staged` happens to stand in for the sender's.
  const kinds = course.relays.length > 1 ? expectEachSyncToBeMissed(course, course[side], usual) : 0;
  async function onNewCourse(work) {
    const fresh = await newCourse();
    const result = await work(fresh);
    expectWritesInOrder(fresh);
    await Promise.all(fresh.relays.map((relay) => relay.kill()));
    return result;
  }
  const missed = [];
  let crashes = 0;
  for (const point of IS_EXHAUSTIVE ? points : sampleOf(points, always)) {
    const count = await crashAt(
      point.round === FIRST_ROUND ? onNewCourse : (work) => work(course),
      side,
      point,
    );
    if (count === 0) missed.push(describe(point));
    crashes += count;
  }
  expect(crashes).toBeGreaterThan(0);
  expectWritesInOrder(course);
  return `${points.length} points, ${crashes} crashes, ${kinds} kinds of sync. Steps that did not come again: ${missed.join('; ') || 'none'}`;
}

export function testSteps(world, title, agentsIn, { sides = ['sender', 'receiver'], always } = {}) {
  const which = IS_EXHAUSTIVE ? 'each step' : `some steps (STEPS_SEED=${SEED})`;
  const newCourse = async () => new Course(await agentsIn(world.team()));
  test(
    `${title}: writes are in order, and mail arrives once, whole and in order through a crash at ${which}`,
    { timeout: IS_EXHAUSTIVE ? 3_600_000 : 180_000 },
    async () => {
      const course = await newCourse();
      await course.begin();
      const firsts = sides.map((side) => [side, [...course[side].trace.steps()]]);
      await course.finish();
      for (const [side, first] of firsts) {
        const summary = await sweep({ course, newCourse }, side, { first, always });
        if (IS_EXHAUSTIVE) console.log(`${title}, ${side}: ${summary}`);
      }
    },
  );
}
