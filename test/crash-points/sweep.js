// Finds one relay's steps in traced rounds of mail, and then crashes it at each in turn.

/** Steps can differ with timing, so a round may miss one. */
const TRIES = 10;

/** It needs new hosts each time. Its own steps are those that make folders and files for the first time. */
export const FIRST_ROUND = 'the first message';

/** The relay saves the roster whenever it connects. */
export const IN_HOME = /^\w+ home\//;

/** Each has the relay carry some mail, armed for `crash` if there is one. */
const ROUNDS = {
  'a pair': (course, victim, crash) => armed(course, victim, crash, 2),
  'a lone message': (course, victim, crash) => armed(course, victim, crash, 1),
  async 'a start with mail waiting'(course, victim, crash) {
    await victim.kill();
    await course.send(2);
    await victim.start(crash);
    await course.carry(victim);
  },
};

async function armed(course, victim, crash, count) {
  await victim.arm(crash);
  await course.send(count);
  await course.carry(victim);
}

const exactly = (name) => `^${name.replace(/[.*+?^${}()|[\]\\]/g, '\\$&')}$`;
const keyOf = ({ name, nth }) => `${name} #${nth}`;
export const describe = (point) => `${point.moment} "${keyOf(point)}" of ${point.round}`;

/** A step is the nth of its name in its round, which holds even when steps that run side by side change places. */
function numbered(steps) {
  const counts = new Map();
  return steps.map(({ names }) => {
    for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
    return names.map((name) => ({ name, nth: counts.get(name) }));
  });
}

/**
 * A crash point before each step, which is also after the one before it, and one after the last. A later kind of round
 * adds only the first step of each new name. A point `isUnsteady` if timing decides whether its step is taken: one of
 * the traced runs lacked it, or it repeats a journal write or a publish, which may be merged with the one before.
 */
function pointsIn(round, runs, known) {
  const isSteady = (one) =>
    (one.nth === 1 || !/^(journal|publish) /.test(one.name)) &&
    runs.every((steps) => steps.flat().map(keyOf).includes(keyOf(one)));
  const isNew = ({ name, nth }) => !known.has(name) && (nth === 1 || known.size === 0);
  const found = new Map();
  for (const [first] of runs.flat().map((names) => names.filter(isNew)))
    if (first) found.set(keyOf(first), { ...first, round, moment: 'before', isUnsteady: !isSteady(first) });
  for (const { name } of runs.flat(2)) known.add(name);
  return [...found.values(), ...[...found.values()].slice(-1).map((last) => ({ ...last, moment: 'after' }))];
}

/** `first` are the steps of the course's beginning. Also gives the steps of the rounds that a running relay took. */
export async function discover(course, victim, first) {
  const [points, usual, known] = [[], [], new Set()];
  const isForMail = ({ names }) => names && !IN_HOME.test(names[0]) && !course.agents.timed?.test(names[0]);
  for (const [round, run] of Object.entries(ROUNDS)) {
    const runs = [];
    while (runs.length < 2) {
      const steps = await victim.trace.during(() => run(course, victim));
      await course.finish();
      if (!steps.some(({ op }) => op === 'start')) usual.push(...steps);
      runs.push(numbered(steps.filter(isForMail)));
    }
    points.push(...pointsIn(round, runs, known));
  }
  points.push(...pointsIn(FIRST_ROUND, [numbered(first.filter(isForMail))], known));
  return { points, usual };
}

/** Undefined if the point was not reached. Otherwise how many messages were consumed before the restart. */
async function attempt(course, victim, { round, name, nth, moment }, options) {
  const crash = { pattern: exactly(name), nth, moment };
  await (round === FIRST_ROUND ? course.begin(victim, crash) : ROUNDS[round](course, victim, crash));
  // Its answer also shows that it lives.
  await victim.arm(undefined);
  const consumed = victim.hasCrashed ? await course.recover(victim, options) : undefined;
  await course.finish();
  return consumed;
}

async function reach(onCourse, side, point, options) {
  for (let tries = point.isUnsteady ? 3 : TRIES; tries > 0; tries--) {
    const consumed = await onCourse((course) => attempt(course, course[side], point, options));
    if (consumed !== undefined) return consumed;
  }
  if (!point.isUnsteady) throw new Error('It was never reached');
}

/**
 * The recipient consumes what it has before the restart. If that changed anything, the crash is repeated without it.
 * `onCourse` runs a function on a course that suits the point. Returns the number of crashes.
 */
export async function crashAt(onCourse, side, point) {
  try {
    const consumed = await reach(onCourse, side, point, { consumes: side === 'receiver' });
    if (consumed === undefined) return 0;
    if (side === 'sender' || (consumed === 0 && !/lock$/.test(point.name))) return 1;
    return (await reach(onCourse, side, point, { consumes: false })) === undefined ? 1 : 2;
  } catch (cause) {
    throw new Error(`A crash of the ${side}'s relay ${describe(point)}: ${cause.message}`, { cause });
  }
}
