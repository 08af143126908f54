// The person who runs `docker compose up`, and what the docs promise them.
import { execFile, execFileSync } from 'node:child_process';
import { chmodSync, cpSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { scratchFolder } from '../support/hooks.js';
import { until } from '../support/wait.js';

/** This uid is neither root's nor the image's. */
export const USER = { uid: 23456, gid: 23456 };

export function run([program, ...args], options) {
  return new Promise((resolve) => {
    execFile(program, args, { maxBuffer: 2 ** 26, ...options }, (error, stdout, stderr) =>
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    ).stdin.end();
  });
}

export async function succeeds(command, options) {
  const { code, stdout, stderr } = await run(command, options);
  expect(code, `${command.join(' ')}\n${stdout.slice(-2000)}${stderr}`).toBe(0);
  return stdout.trim();
}

/** A folder of the user's, and Compose on one of its files. */
export class Cluster {
  constructor(file = 'docker-compose.yml') {
    const scratch = scratchFolder();
    chmodSync(scratch, 0o755);
    Object.assign(this, { file, checkout: join(scratch, 'checkout') });
    mkdirSync(this.checkout);
    onTestFinished(async ({ task }) => {
      if (task.result?.state === 'fail') console.error(await this.logs());
      await this.compose('down', '--volumes', '--timeout=0');
    }, 120_000);
  }

  /** That commit, or else this work tree. */
  checkOut(commit) {
    execFileSync('rm', ['-rf', join(this.checkout, 'src')]);
    if (commit)
      execFileSync('tar', ['-x', '-C', this.checkout], {
        input: execFileSync('git', ['archive', commit], { maxBuffer: 2 ** 28 }),
      });
    else
      for (const path of execFileSync('git', ['ls-files', '-z'], { encoding: 'utf8' })
        .split('\0')
        .filter(Boolean))
        cpSync(path, join(this.checkout, path));
    execFileSync('chown', [`${USER.uid}:${USER.gid}`, this.checkout, join(this.checkout, this.file)]);
    return this;
  }

  compose(...args) {
    return succeeds(['docker-compose', '--file', this.file, ...args], { cwd: this.checkout });
  }

  /** `--wait` would take a service that has done its work and exited for a failure. */
  async up(...flags) {
    await this.compose('up', '--detach', ...flags);
    const isSettled = ({ Health, State, ExitCode }) =>
      Health === 'healthy' || (!Health && State === 'exited' && ExitCode === 0);
    await until('every service', async () => (await this.containers()).every(isSettled), {
      everyMs: 500,
      timeoutMs: 180_000,
    });
  }

  async containers() {
    return (await this.compose('ps', '--all', '--format', 'json'))
      .split('\n')
      .flatMap((line) => JSON.parse(line));
  }

  postrider(service, ...args) {
    return this.compose('exec', '-T', service, 'postrider', ...args);
  }

  logs() {
    return this.compose('logs', '--no-color');
  }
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
  const postrider = (...args) => cluster.postrider('hub', ...args);
  expect(await postrider('status')).toMatch(
    /^alice +a +plain +working [^]*^bob +b +plain +working [^]*^runner .* idle /m,
  );
  const [token, invitation] = [await postrider('token', 'ci'), await postrider('invite', 'laptop')];
  expect([token, invitation]).toEqual([expect.stringMatching(/^prt_/), expect.stringMatching(/^pri_/)]);
  return { token, invitation };
}
