// The person who runs `docker compose up`, and what the docs promise them, whatever runs the services.
import { execFile } from 'node:child_process';
import { chmodSync, chownSync, cpSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { until } from '../wait.js';
import { CHECKOUT } from './files.js';

export const IS_ROOT = process.getuid() === 0;
/** Only root can be somebody else. This uid is neither root's nor the image's. */
export const USER = IS_ROOT ? { uid: 23456, gid: 23456 } : {};

export function run([program, ...args], options) {
  return new Promise((resolve) => {
    execFile(program, args, options, (error, stdout, stderr) =>
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    ).stdin.end();
  });
}

/** A folder of the user's, with those parts of the checkout. */
export function newCheckout(scratch, { uid = -1, gid = -1 }, paths) {
  const checkout = join(scratch, 'checkout');
  chmodSync(scratch, 0o755);
  mkdirSync(checkout);
  for (const path of paths) cpSync(join(CHECKOUT, path), join(checkout, path), { recursive: true });
  for (const path of ['.', ...paths]) chownSync(join(checkout, path), uid, gid);
  return checkout;
}

/** Types the lines that the log offers, and takes what comes of them out of the inboxes. */
export async function tryTheLoggedLines(cluster) {
  const shell = (line) => run(['sh', '-ec', line], { cwd: cluster.checkout, ...USER });
  const takeFrom = async (inbox) => {
    const taken = await until(
      `mail in ${inbox}`,
      async () => await shell(`cat ${inbox}/*.json; rm ${inbox}/*.json`).then((end) => end.code === 0 && end),
      { everyMs: 50 },
    );
    return JSON.parse(taken.stdout);
  };
  const [mail, task] = (await cluster.logs()).match(/echo '.*/g);

  expect(await shell(mail)).toMatchObject({ code: 0 });
  expect(await takeFrom('cluster/b/bob/inbox/new')).toMatchObject({ from: 'alice', body: 'hi' });
  expect(await shell(task)).toMatchObject({ code: 0 });
  expect(await takeFrom('cluster/a/alice/inbox/new')).toMatchObject({
    body: expect.stringContaining('The runner did: Say hello'),
  });
}

export async function administer(cluster) {
  const postrider = async (...args) => {
    const { code, stdout, stderr } = await cluster.exec('hub', ['postrider', ...args]);
    expect(code, stderr).toBe(0);
    return stdout.trim();
  };
  expect(await postrider('status')).toMatch(
    /^alice +a +plain +working [^]*^bob +b +plain +working [^]*^runner .* idle /m,
  );
  const [token, invitation] = [await postrider('token', 'ci'), await postrider('invite', 'laptop')];
  expect([token, invitation]).toEqual([expect.stringMatching(/^prt_/), expect.stringMatching(/^pri_/)]);
  return { token, invitation };
}
