// Writes each step's beginning and end to STEPS_TRACE, and kills the process at the step that it is armed for.
import { openSync, writeSync } from 'node:fs';

// Taken before fs is patched.
const write = writeSync;
const trace = process.env.STEPS_TRACE && openSync(process.env.STEPS_TRACE, 'a');
const record = (event) => trace && write(trace, `${JSON.stringify(event)}\n`);

let serial = 0;
let underWay = 0;
let crash;

/** Dies `before` or `after` the `nth` step from now on with a name that fits `pattern`. Nothing disarms it. */
export function arm(point) {
  crash = point && { ...point, pattern: new RegExp(point.pattern), seen: 0 };
}

export const stepsUnderWay = () => underWay;

function die() {
  record({ op: 'crash' });
  process.kill(process.pid, 'SIGKILL');
}

/** Call just before the step. Returns what to call once it is over. */
export function begin(step) {
  const fits = crash?.seen < crash?.nth && step.names.some((name) => crash.pattern.test(name));
  const moment = fits && ++crash.seen === crash.nth && crash.moment;
  if (moment === 'before') die();
  const key = `${process.pid}.${++serial}`;
  record({ begins: key, ...step });
  underWay++;
  return (error) => {
    underWay--;
    record({ ends: key, hasFailed: Boolean(error) });
    if (moment === 'after') die();
  };
}

export async function whilePending(step, start) {
  const end = begin(step);
  try {
    const result = await start();
    end();
    return result;
  } catch (error) {
    end(error);
    throw error;
  }
}

/** Leaves out whatever differs from one message to the next: each part of a name that has a digit or is random. */
export const withoutIds = (text) =>
  text.replace(/[^/.]*\d[^/.]*|\b[a-f]{12,}\b/g, '*').replace(/\*(\.\*)+/g, '*');

record({ op: 'start' });
